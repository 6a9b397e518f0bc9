"""Simulate the adaptive threshold on synthetic scores, and print a Markdown table.

Usage: python -m benchmarks.thresholds
"""

import numpy as np

from tests.synthetic_scores import generate_noise_track, simulate_camera

HISTORY_HOURS = 1, 6, 24, 168
TEST_HOURS = 100
CAMERA_COUNT = 10
# False alarms per hour at 0.5, real events per hour, and the target rate.
SCENARIOS = [
    (0.2, 0.25, 1),
    (1, 0.25, 1),
    (5, 0.25, 1),
    (20, 0.25, 1),
    (60, 0.25, 1),
    (0.2, 4, 1),
    (5, 0.25, 0.1),
    (1, 0.25, 10),
]


def main() -> None:
    print("Each cell: mean threshold, false alarms per hour on new footage, real events kept.\n")
    hour_columns = " | ".join(f"{hours} h" for hours in HISTORY_HOURS)
    print(f"| False alarms per hour at 0.5 | Real events per hour | Target | {hour_columns} |")
    print("|---" * (3 + len(HISTORY_HOURS)) + "|")
    for scenario in SCENARIOS:
        rng = np.random.default_rng(0)
        test_track = generate_noise_track(rng, TEST_HOURS, scenario[0])
        cells = [f"{value:g}" for value in scenario]
        for hours in HISTORY_HOURS:
            results = [
                simulate_camera(rng, hours, test_track, *scenario) for _ in range(CAMERA_COUNT)
            ]
            threshold, rate, recall = np.mean(results, 0)
            cells.append(f"{threshold:.2f}, {rate:.2f}, {recall:.0%}")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
