"""Default mortality training, with its whole report, on 50,000 simulated patients × 16 factors."""

import resource
import sys

from benchmarks.measure import Result
from benchmarks.published_cohort import published_history
from predictors.evaluation import train
from predictors.families import mortality

LIMIT_MB = 2_000


def run() -> list[Result]:
    trained = train(mortality, published_history(seed=0, patients=50_000))
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return [
        Result(
            "Mortality training on 50,000 patients: peak memory (simulated)",
            LIMIT_MB / peak_mb,
            1,
            f"{peak_mb:.0f} MB, {trained.seconds:.0f} s, held-out C {trained.report.held_out['c_index']:.3f}",
            f"{LIMIT_MB} MB",
            {
                "every patient is held out once": len(trained.predictions) == 50_000,
                "beats age alone": trained.report.beats_baseline,
            },
        )
    ]
