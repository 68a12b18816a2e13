"""What the bridge adds to Lightning's training."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from torch_nagsample.spt._callbacks import renew_last_checkpoint


def after_validation(path, save_last=True, stage="fit", sanity_checking=False):
    saver = SimpleNamespace(last_model_path=str(path), save_last=save_last, save_weights_only=False)
    trainer = SimpleNamespace(
        state=SimpleNamespace(fn=stage),
        sanity_checking=sanity_checking,
        checkpoint_callbacks=[saver],
        save_checkpoint=lambda path, weights_only: Path(path).write_text("new"),
    )
    renew_last_checkpoint(trainer)
    return path.read_text()


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "old.ckpt").write_text("old")
    return path


def test_the_last_checkpoint_is_renewed_whatever_the_score(old):
    assert after_validation(old) == "new"


@pytest.mark.parametrize(
    "case", [{"stage": "validate"}, {"sanity_checking": True}, {"save_last": "link"}]
)
def test_only_training_renews_it(old, case):
    assert after_validation(old, **case) == "old"


def test_the_best_checkpoint_is_not_overwritten_through_a_link(old):
    (link := old.with_name("last.ckpt")).symlink_to(old)
    assert after_validation(link) == "old"
