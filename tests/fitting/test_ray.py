import os
import signal

import pytest
import tiny

from conceptlens.loce.fitting import calibrate, workers

ray = pytest.importorskip("ray")


def test_ray_gives_the_local_vectors_also_with_a_worker_killed(labels, tmp_path, monkeypatch):
    spoilt = tiny.copy(labels, tmp_path / "data")
    cut = tmp_path / "data/images/scene-009.jpg"
    cut.write_bytes(cut.read_bytes()[:3000])
    monkeypatch.setattr(calibrate, "IMAGES", 4)
    killed, fit = [], workers.Workers.fit

    def fit_and_kill(self, study, fitter, collectors, jobs, skip, advance):
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        assert len(jobs) > 20 and "dashboard" not in ray._private.worker.global_worker.node.all_processes
        process = ray.get(self.actors[0].__ray_call__.remote(lambda _: os.getpid()))

        def advance_and_kill(count):
            if not killed:
                os.kill(process, signal.SIGKILL)
                killed.append(process)

        fit(self, study, fitter, collectors, jobs, skip, advance_and_kill)

    monkeypatch.setattr(workers.Workers, "fit", fit_and_kill)
    remote, local = tiny.fit(spoilt, tmp_path / "ray", ray="local"), tiny.fit(spoilt, tmp_path / "local")
    assert killed and not ray.is_initialized()
    assert remote.folder.data.skipped == local.folder.data.skipped != {}
    tiny.assert_same(remote, local)
