"""Learning and diagnosis from start to end, on simulated scenes."""

from thermojax.files.atomic import PathLike
from thermojax.files.journal import journal
from thermojax.imaging.thermogram import Thermogram
from thermojax.progress import Progress, silent
from thermojax.substation.diagnosis.evidence import gather
from thermojax.substation.diagnosis.model import learn_normal
from thermojax.substation.diagnosis.sources import Seen
from thermojax.substation.diagnosis.workflows import Survey, judged, survey
from thermojax.substation.scenes import simulate_scene

_NORMAL, _SOUND, _FAULTY = 60, 3, 3


def demonstrate(out: PathLike | None = None, *, progress: Progress = silent) -> Survey:
    """Learn from some normal scenes, and diagnose a few others. Each one's name tells the truth about it."""
    normal = []
    for seed in range(_NORMAL):
        progress("Simulating normal scenes", seed / _NORMAL)
        normal.append(_scene(seed, False).evidence)
    model, scenes = learn_normal(normal), (_scene(_NORMAL + n, n < _FAULTY) for n in range(_FAULTY + _SOUND))
    done = {seen.name: judged(seen, model) for seen in scenes}
    note = "A demonstration on simulated scenes. Each one's name says what was put into it."
    with journal(out, "substation diagnose") as job:
        return survey(
            done.values(), done.__getitem__, model, job, "the simulator", [note], len(done), progress
        )


def _scene(seed: int, defect: bool) -> Seen:
    scene = simulate_scene(seed, defect=defect)
    truth = f"{fault.kind}, {fault.rise_k:.1f} K" if (fault := scene.fault) else "normal"
    name = f"{scene.equipment} {seed} ({truth})".replace("_", " ")
    return Seen(name, Thermogram(scene.temperature), scene.labels, gather(scene.temperature, scene.labels))
