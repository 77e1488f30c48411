"""Carries a long review of late readings on between the writer's commits."""

from station_agent.tasks import COMMIT, OneAtATime, Task, Tasks
from station_agent.writer.review import Review


class ReviewJob(OneAtATime):
    def __init__(self, review: Review, tasks: Tasks) -> None:
        super().__init__(tasks)
        self._review = review

    def tick(self) -> None:
        if self._review.busy and not self.busy:
            self.start(self._run())

    def _run(self) -> Task[None]:
        while self._review.busy:
            yield COMMIT
            self._review.step()
