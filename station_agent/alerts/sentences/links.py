"""What the alerts about the station's brokers say."""

SENTENCES = {
    "session_lost": (
        "The broker {url} has forgotten this station's session, so what {sources} sent between {since} and {until} "
        "is lost. Make the broker keep sessions (Mosquitto: `persistence true`).",
        "消息服务器 {url} 已丢失本站的会话，{sources} 在 {since} 至 {until} 之间发送的数据已丢失。"
        "请让消息服务器保留会话（Mosquitto：`persistence true`）。",
    ),
    "session_expired": (
        "The broker {url} keeps this station's session for only {expiry}, so what {sources} sent between {since} and "
        "{until} is lost. Raise the broker's session expiry.",
        "消息服务器 {url} 仅将本站的会话保留 {expiry}，{sources} 在 {since} 至 {until} 之间发送的数据已丢失。"
        "请延长消息服务器的会话有效期。",
    ),
    "queue_overflowed": (
        "The broker {url} dropped at least {count} of the messages that {sources} sent between {since} and {until}: "
        "they are lost. Lengthen its queue (Mosquitto: `max_queued_messages 100000`).",
        "{sources} 在 {since} 至 {until} 之间发送的消息中，至少 {count} 条被消息服务器 {url} 丢弃，已丢失。"
        "请加长其队列（Mosquitto：`max_queued_messages 100000`）。",
    ),
    "queue_looks_full": (
        "The broker {url} had kept {count} messages, which is where a default queue is full, so some of what "
        "{sources} sent between {since} and {until} was probably dropped and lost. "
        "Lengthen its queue (Mosquitto: `max_queued_messages 100000`).",
        "消息服务器 {url} 保留了 {count} 条消息，已达默认队列的上限，{sources} 在 {since} 至 {until} 之间发送的部分数据"
        "很可能已丢失。请加长其队列（Mosquitto：`max_queued_messages 100000`）。",
    ),
    "qos_0_missed": (
        "The broker {url} did not keep what {sources} sent at QoS 0 between {since} and {until}, while the station "
        "was away: it is lost. Publish at QoS 1, or make the broker keep it (Mosquitto: `upgrade_outgoing_qos true`).",
        "本站离线期间，消息服务器 {url} 未保留 {sources} 在 {since} 至 {until} 之间以 QoS 0 发送的数据，数据已丢失。"
        "请改用 QoS 1 发布，或让消息服务器保留这些消息（Mosquitto：`upgrade_outgoing_qos true`）。",
    ),
    "after_loss": (
        "Import the gap from the sensor's own memory if it has one, then acknowledge this alert.",
        "如传感器自带存储，请导入缺失的数据，然后确认此告警。",
    ),
    "lost_again": ("More messages were lost, and a new alert follows.", "又有消息丢失，随后将发出新的告警。"),
    "taken_over": (
        "This station's session at {url} is being taken over: another station or program connects with the same "
        "client id, {client_id}, and readings that go to it are lost. Give each station its own `id` in [station]. "
        "A copied card is the usual cause.",
        "本站在 {url} 的会话被抢占：另一个站点或程序使用了相同的客户端 ID {client_id}，发往它的读数会丢失。"
        "请在 [station] 中为每个站点设置不同的 `id`。常见原因是复制了存储卡。",
    ),
    "session_own": ("Nothing takes this station's session over any more.", "本站的会话已不再被抢占。"),
}
