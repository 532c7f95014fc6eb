"""Programs that are kept on disk, as a later process finds them."""

import numpy as np

import jaxbandits as jb
from jaxbandits.live import programs


def test_a_kept_program_is_traced_again_only_if_it_could_differ(tmp_path, monkeypatch):
    traced = []

    def in_a_new_process(prior, values, power):
        def weighted(prior, values, power):
            traced.append(1)
            return prior.replace(alpha=prior.alpha * values**power)

        with programs.kept_in(tmp_path):
            result = programs.program(weighted, static=[2])(prior, np.float32(values), power)
        assert type(result) is type(prior)
        return np.asarray(result.alpha).tolist(), len(traced)

    other_rewards = jb.BetaPrior(2.0, likelihood=jb.Likelihood())
    assert in_a_new_process(jb.BetaPrior(2.0), [1, 3], 2) == ([2, 18], 1)
    assert in_a_new_process(jb.BetaPrior(5.0), [2, 1], 2) == ([20, 5], 1)
    assert in_a_new_process(jb.BetaPrior(5.0), [2, 1], 3) == ([40, 5], 2)
    assert in_a_new_process(jb.BetaPrior(5.0), [2], 3) == ([40], 3)
    assert in_a_new_process(other_rewards, [2], 3) == ([16], 4)
    monkeypatch.setattr(programs, "_code", lambda: ["another release"])
    assert in_a_new_process(jb.BetaPrior(5.0), [2], 3) == ([40], 5)


def test_a_folder_that_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    with programs.kept_in(tmp_path / "file" / "folder"):
        assert programs.program(lambda x: x + 1)(2.0) == 3


def test_kept_programs_decide_as_traced_ones_do(gaussian_model, tmp_path):
    def decision():
        bandit = jb.Bandit(gaussian_model, horizon=50, seed=0)
        bandit.update_totals(["a", "b"], [30, 25], [3, 2])
        return jb.decide(bandit).render("text")

    with programs.kept_in(tmp_path):
        kept = decision()
    assert len(list(tmp_path.iterdir())) == 3
    assert kept == decision()
