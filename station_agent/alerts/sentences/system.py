"""What the alerts about the station itself say, and the words that any alert may add."""

SENTENCES = {
    "disk_low": (
        "The disk has {free} MB left{days}. Free some space or fit a larger card.",
        "磁盘仅剩 {free} MB{days}。请清理空间或更换更大的存储卡。",
    ),
    "days_left": (", enough for about {days} days", "，约可再用 {days} 天"),
    "disk_fine": ("The disk has {free} MB free again.", "磁盘可用空间已恢复至 {free} MB。"),
    "unwritable": (
        "The database cannot be written ({cause}). Alerts continue and readings wait in memory. "
        "Free some space or replace the card, and do not restart before then.",
        "数据库无法写入（{cause}）。告警继续发送，读数暂存于内存。请清理空间或更换存储卡，在此之前不要重启。",
    ),
    "locked": (
        "Another program is holding the database ({cause}). Alerts continue and readings wait in memory. "
        "Close that program, and do not restart before then.",
        "数据库被其他程序占用（{cause}）。告警继续发送，读数暂存于内存。请关闭该程序，在此之前不要重启。",
    ),
    "salvaging": (
        "The database is damaged ({cause}), and what can be read is being recovered. Alerts continue and readings "
        "wait in memory. Do not restart meanwhile.",
        "数据库已损坏（{cause}），正在恢复可读取的数据。告警继续发送，读数暂存于内存。在此期间不要重启。",
    ),
    "writable": ("The database is being written again.", "数据库已恢复写入。"),
    "damaged": (
        "The database was damaged. It is kept as {name}, and {count} readings were recovered into a new one. "
        "Replace the card, then acknowledge this alert.",
        "数据库已损坏，原文件保留为 {name}，已恢复 {count} 条读数到新数据库。请更换存储卡，然后确认此告警。",
    ),
    "noted": ("An operator has taken note of this.", "值班人员已知悉。"),
    "removed": ("This alert is no longer configured.", "该告警已不在配置中。"),
    "reminder": ("Still open after {age}.", "已持续 {age}，仍未解除。"),
    "test": ("This is a test alert. Nothing is wrong.", "这是一条测试告警，无需处理。"),
    "test_over": ("The test alert is over.", "测试告警已结束。"),
}
