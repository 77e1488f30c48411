"""Texts that an operator reads, each worded once, where it arises, in English and in Chinese.

A `Text` is its English to the log, the command line and any code that looks at its words. It keeps its Chinese when it
is raised as an error's message, and `Child` carries that across from another process. Where a text leaves for the page,
an alert or the status, `worded` picks the station's language.

A text that quotes another takes that one's Chinese with `zh`:

    Text(f"Cannot open {path}: {cause}.", f"无法打开 {path}：{zh(cause)}。")
"""

import errno
import os
import re
from collections.abc import Iterable
from typing import Literal, Self

Language = Literal["en", "zh"]

_SPAN_UNITS = {"ms": "毫秒", "s": "秒", "m": "分钟", "h": "小时", "d": "天"}
_OS_ERRORS = {
    errno.EACCES: "没有权限",
    errno.EAGAIN: "系统资源暂时不足",
    errno.EBUSY: "设备正被占用",
    errno.ECONNABORTED: "连接被中止",
    errno.ECONNREFUSED: "连接被拒绝",
    errno.ECONNRESET: "连接被对方重置",
    errno.EDQUOT: "磁盘配额已用完",
    errno.EFBIG: "文件过大",
    errno.EHOSTDOWN: "对方主机已关闭",
    errno.EHOSTUNREACH: "无法到达对方主机",
    errno.EIO: "读写出错",
    errno.EISDIR: "这是目录而不是文件",
    errno.EMFILE: "打开的文件过多",
    errno.ENETDOWN: "网络已断开",
    errno.ENETUNREACH: "网络不通",
    errno.ENODEV: "设备不存在",
    errno.ENOENT: "文件或目录不存在",
    errno.ENOEXEC: "不是可执行的程序",
    errno.ENOMEM: "内存不足",
    errno.ENOSPC: "磁盘已满",
    errno.ENOTDIR: "路径中有一级不是目录",
    errno.ENXIO: "设备不存在",
    errno.EPERM: "不允许此操作",
    errno.EPIPE: "连接已断开",
    errno.EROFS: "文件系统为只读",
    errno.ESTALE: "网络共享目录已失效",
    errno.ETIMEDOUT: "连接超时",
}
_SQLITE_ERRORS = {
    "BUSY": "数据库被锁定",
    "CANTOPEN": "无法打开数据库文件",
    "CORRUPT": "数据库文件内容有误",
    "FULL": "磁盘已满",
    "IOERR": "磁盘读写出错",
    "LOCKED": "数据表被锁定",
    "NOTADB": "该文件不是数据库",
    "PERM": "没有权限",
    "PROTOCOL": "无法锁定数据库",
    "READONLY": "数据库为只读",
}


class Text(str):
    """English words that carry their Chinese. msgspec encodes only a plain `str`, which `worded` and `str` give."""

    __slots__ = ("zh",)
    zh: str

    def __new__(cls, english: str, chinese: str) -> Self:
        text = super().__new__(cls, english)
        text.zh = chinese
        return text

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        return type(self), (str(self), self.zh)


NOTHING = Text("", "")


def worded(thing: object, language: Language) -> str:
    return zh(thing) if language == "zh" else str(thing)


def zh(thing: object) -> str:
    """The Chinese of a text or an error. Whatever has none keeps its own words, so that no cause is lost."""
    if isinstance(thing, Exception) and thing.args and isinstance(thing.args[0], Text):
        thing = thing.args[0]
    if isinstance(thing, Text):
        return thing.zh
    if isinstance(thing, OSError):
        return f"{thing.filename}：{os_cause(thing).zh}" if thing.filename else os_cause(thing).zh
    if isinstance(thing, MemoryError):
        return _OS_ERRORS[errno.ENOMEM]
    if code := getattr(thing, "sqlite_errorname", None):  # such as SQLITE_IOERR_WRITE
        return _SQLITE_ERRORS.get(code.removeprefix("SQLITE_").partition("_")[0], str(thing))
    return str(thing)


def zh_span(span: object) -> str:
    """A length of time such as 30m, which in Chinese would read as metres."""
    return re.sub(r"(?<=\d)(ms|[smhd])$", lambda unit: " " + _SPAN_UNITS[unit[1]], str(span))


def zh_unit(unit: str) -> str:
    """A unit with its basis, such as "mg/L as N"."""
    return re.sub(r" as (.+)$", r"（以 \1 计）", unit)


def untranslated(words: object) -> str:
    """The end of a Chinese text, which quotes the words of a part that speaks only English."""
    return f"详情（英文）：{words}"


def text_of(thing: object) -> Text:
    """An error's message, in both languages."""
    return Text(str(thing), zh(thing))


def clause(thing: object) -> Text:
    """A text or an error's message without its full stop, to stand inside another sentence."""
    return Text(str(thing).rstrip("."), zh(thing).rstrip(".。"))


def joined(texts: Iterable[Text], between: Text) -> Text:
    listed = list(texts)
    return Text(between.join(listed), between.zh.join(map(zh, listed)))


def os_cause(error: OSError) -> Text:
    """What the system says went wrong, without the file's name."""
    import socket

    english = error.strerror or str(error)
    if isinstance(error, socket.gaierror):
        return Text(english, "无法解析主机名")
    if isinstance(error, TimeoutError):
        return Text(english, _OS_ERRORS[errno.ETIMEDOUT])
    # TLS and other libraries number their own errors from 1 too.
    is_systems = error.errno is not None and english == os.strerror(error.errno)
    return Text(english, _OS_ERRORS.get(error.errno or 0, english) if is_systems else english)
