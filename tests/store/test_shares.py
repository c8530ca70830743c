from types import SimpleNamespace

import pytest

from corpus.errors import NotAllowed
from corpus.store.database import refuse_network_share

SHARES = ["vboxsf", "virtiofs", "vmhgfs", "vmhgfs-fuse", "prl_fs", "prl_fsd", "beegfs", "sshfs", "ceph-fuse"]


def mount(monkeypatch, folder, kind):
    mounted = [SimpleNamespace(mountpoint=str(folder), fstype=kind, opts="rw")]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounted)


@pytest.mark.parametrize("kind", [*SHARES, *(f"fuse.{kind}" for kind in SHARES)])
def test_sqlite_is_refused_on_a_folder_of_a_host_or_a_cluster(tmp_path, monkeypatch, kind):
    mount(monkeypatch, tmp_path, kind)
    with pytest.raises(NotAllowed, match="PostgreSQL"):
        refuse_network_share(tmp_path / "lab")


@pytest.mark.parametrize("kind", ["ext4", "apfs", "btrfs", "overlay", "fuseblk", "fuse.gocryptfs"])
def test_sqlite_is_allowed_on_a_local_disk(tmp_path, monkeypatch, kind):
    mount(monkeypatch, tmp_path, kind)
    assert refuse_network_share(tmp_path / "lab") is None
