import msgspec
import pytest

from kuntur.classad.ad import Ad
from kuntur.config.load import config_from_text
from kuntur.errors import KunturError
from kuntur.model.submission import Submission
from kuntur.submit.factory import JobFactory
from kuntur.submit.prepare import prepare


class Desk:
    """A folder with a program in it, from which to submit `job.sub`."""

    def __init__(self, folder):
        self.folder = folder
        self.environ = {}
        self.config = ""
        self.write("job.sh", "#!/bin/sh\n")

    def write(self, name, content=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(0o755)

    def prepare(self, lines, **options):
        """`lines` start on line 2, below the executable."""
        text = f"executable = job.sh\n{lines}"
        return prepare(
            text if "queue" in text or "queue" in options else f"{text}\nqueue",
            file="job.sub",
            cwd=self.folder,
            environ=self.environ,
            config=config_from_text(self.config),
            **options,
        )

    def factory(self, lines, cluster=7, **options):
        [submission] = self.prepare(lines, **options).submissions
        return self.as_on_the_server(submission, cluster)

    @staticmethod
    def as_on_the_server(submission, cluster=7):
        sent = msgspec.json.decode(msgspec.json.encode(submission), type=Submission)
        return JobFactory(sent, cluster, 1_000)

    def jobs(self, lines, **options):
        factory = self.factory(lines, **options)
        return [Ad(factory.differences(proc), factory.shared) for proc in range(factory.count)]

    def values(self, attribute, lines, **options):
        return [job.get(attribute) for job in self.jobs(lines, **options)]

    def warnings(self, lines, **options):
        return [str(notice) for notice in self.prepare(lines, **options).notices]

    def refusal(self, lines, **options):
        with pytest.raises(KunturError) as raised:
            self.prepare(lines, **options)
        return str(raised.value)


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)
