import hashlib
import os

import pytest

from gluonic.base import MXNetError
from gluonic.gluon import utils

GOOD = b"contents"
SHA1 = hashlib.sha1(GOOD).hexdigest()


def test_a_folder_takes_the_name_from_the_url_and_a_file_there_is_kept(site, tmp_path):
    site.files["/models/a.zip"] = [GOOD, b"newer"]
    url, target = utils._get_repo_file_url("models", "a.zip?v=1"), tmp_path / "a.zip"
    assert utils.download(url, tmp_path) == utils.download(url, target) == str(target)
    assert (target.read_bytes(), len(site.requests)) == (GOOD, 1)
    utils.download(url, target, overwrite=True)
    assert target.read_bytes() == b"newer"


def test_server_errors_and_wrong_checksums_are_tried_again(site, tmp_path):
    site.files["/a"] = [503, b"corrupt", GOOD]
    (tmp_path / "a").write_bytes(b"outdated")
    assert utils.check_sha1(utils.download(f"{site.url}/a", tmp_path / "a", sha1_hash=SHA1.upper()), SHA1)
    assert len(site.requests) == 3


@pytest.mark.parametrize(
    ("answer", "extra", "cause", "attempts"), [(404, 0, "404", 1), (b"bad", 0, SHA1, 2), (GOOD, 3, "3 (more|bytes)", 2)]
)
def test_a_failure_keeps_the_old_file_and_says_where_the_new_belongs(site, tmp_path, answer, extra, cause, attempts):
    site.files["/a"], site.claimed_extra = [answer], extra
    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(MXNetError, match=f"{cause}.*put it at '{tmp_path}/a'"):
        utils.download(f"{site.url}/a", tmp_path, sha1_hash=SHA1, retries=1)
    assert (os.listdir(tmp_path), (tmp_path / "a").read_bytes(), len(site.requests)) == (["a"], b"old", attempts)


def test_a_folder_serves_as_a_repository(tmp_path, monkeypatch):
    (tmp_path / "a").write_bytes(GOOD)
    monkeypatch.setenv("MXNET_GLUON_REPO", tmp_path.parent.as_uri())
    assert utils.check_sha1(utils.download(utils._get_repo_file_url(tmp_path.name, "a"), tmp_path / "b"), SHA1)


def test_skipping_the_certificate_check_warns(site, tmp_path):
    site.files["/a"] = [GOOD]
    with pytest.warns(UserWarning, match="Unverified"):
        utils.download(f"{site.url}/a", tmp_path / "new" / "b", verify_ssl=False)
    assert (tmp_path / "new" / "b").read_bytes() == GOOD
