"""Which version of MQTT to connect with, where the configuration leaves that open.

Only MQTT 5 lets a broker refuse a message; over 3.1.1 it confirms an alert that it drops. So 3.1.1 is used only on
evidence that the broker lacks 5. Either the broker says so, or it leaves 5 unanswered, answers a trial with 3.1.1, and
then leaves 5 unanswered again. A link that is merely down or flapping does not pass that test.
"""


class Versions:
    def __init__(self, protocol: str) -> None:
        self.use_5 = protocol != "3.1.1"
        self._open = protocol == "auto"
        self._spoke_5 = False
        self._spoke_311 = False

    @property
    def guessing(self) -> bool:
        """Whether silence in answer to this attempt may mean that the broker lacks MQTT 5."""
        return self._open and self.use_5 and not self._spoke_5

    @property
    def on_trial(self) -> bool:
        """Whether this attempt is only to see if the broker answers at all."""
        return self._open and not self.use_5 and not self._spoke_311

    def answered(self) -> None:
        if self.use_5:
            self._spoke_5 = True
        else:
            self._spoke_311 = True

    def unanswered(self) -> bool:
        """Choose the next attempt after one that got no answer. True: it is worth making at once."""
        if self.guessing:
            self.use_5 = False
            return True
        self._spoke_311 = False
        self.start_over()
        return False

    def refused_5(self) -> bool:
        """The broker has said that it lacks MQTT 5. True: 3.1.1 is to be tried."""
        if not (self._open and self.use_5):
            return False
        self.use_5, self._spoke_5, self._spoke_311 = False, False, True
        return True

    def start_over(self) -> None:
        """Try MQTT 5 first again."""
        self.use_5 = self.use_5 or self._open
