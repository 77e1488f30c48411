"""Why a broker refused something or a connection failed, in words."""

import ssl

from paho.mqtt.reasoncodes import ReasonCode

from station_agent.languages import Text, os_cause, text_of, zh

# MQTT 5's reason codes. paho gives their English names, and turns the codes of 3.1.1 into these.
_REASONS = {
    0x00: "正常断开",
    0x80: "未说明原因",
    0x81: "报文格式错误",
    0x82: "协议错误",
    0x83: "服务器不接受该请求",
    0x84: "不支持该协议版本",
    0x85: "客户端 ID 无效",
    0x86: "用户名或密码错误",
    0x87: "未获授权",
    0x88: "服务不可用",
    0x89: "服务器忙",
    0x8A: "已被禁止连接",
    0x8B: "服务器正在关闭",
    0x8C: "认证方式有误",
    0x8D: "心跳超时",
    0x8E: "会话被抢占",
    0x8F: "主题过滤器无效",
    0x90: "主题名无效",
    0x93: "未确认的消息过多",
    0x95: "报文过大",
    0x96: "消息速率过高",
    0x97: "超出配额",
    0x98: "管理员操作",
    0x99: "消息内容格式无效",
    0x9A: "不支持保留消息",
    0x9B: "不支持该 QoS",
    0x9C: "请改用其他服务器",
    0x9D: "服务器已迁移",
    0x9E: "不支持共享订阅",
    0x9F: "连接过于频繁",
    0xA0: "已达最长连接时间",
    0xA2: "不支持通配符订阅",
}
# OpenSSL's X509_V_ERR numbers.
_CERTIFICATE_FAULTS = {
    9: "尚未生效",
    10: "已过期",
    18: "证书为自签名",
    19: "签发机构不受信任",
    20: "找不到签发机构",
    62: "与主机名不符",
    64: "与 IP 地址不符",
}


def named(reason: ReasonCode) -> Text:
    return Text(str(reason).lower(), _REASONS.get(reason.value, f"原因码 0x{reason.value:02X}"))


def explained(error: Exception) -> Text:
    """Why an attempt to connect failed or a connection ended, as a clause."""
    if isinstance(error, ssl.SSLCertVerificationError):
        fault = _CERTIFICATE_FAULTS.get(error.verify_code, error.verify_message)
        return Text(
            f"its certificate is not accepted ({error.verify_message}); check ca_file and the station's clock",
            f"其证书未通过验证（{fault}），请检查 ca_file 和本站时钟",
        )
    cause = os_cause(error) if isinstance(error, OSError) and error.strerror else text_of(error)
    english = cause[:1].lower() + cause[1:].rstrip(".")
    if isinstance(error, ssl.SSLError):
        return Text(english, f"TLS 加密连接出错（{getattr(error, 'reason', None) or english}）")
    return Text(english, zh(cause).rstrip("."))
