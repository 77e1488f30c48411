import pytest

from station_agent.config.keys import read_public_key
from station_agent.errors import InputError
from station_deploy.keys import write_keys


def test_only_a_public_key_can_be_trusted(tmp_path):
    private, public = write_keys(tmp_path)
    public.write_bytes(public.read_bytes().replace(b"\n", b"\r\n"))
    assert len(read_public_key(public)) == 32 and private.stat().st_mode & 0o077 == 0
    with pytest.raises(InputError, match="must stay in the office"):
        read_public_key(private)
    with pytest.raises(InputError, match="already there"):
        write_keys(tmp_path)
