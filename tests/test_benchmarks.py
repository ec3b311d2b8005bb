"""That the benchmarks run, and report what they should. No test depends on how fast anything is."""

import json

import pytest

from benchmarks import gpu_check, scan
from challenge import commands
from challenge.cli import main
from challenge.console import Report
from profiling.timing import interleave
from tests.model_files import BASICLFSR_STYLE, OUR_STYLE
from tests.scenes import SMALL_DATA, write_scenes


def test_timers_take_turns_and_each_gets_its_median():
    times = iter([1, 30, 9, 10, 2, 20])
    assert interleave([times.__next__, times.__next__], 3) == [2, 20]


def test_the_gpu_check_records_each_outcome_and_stops_on_time(tmp_path):
    (tmp_path / "figures.json").write_text('{"speed": 3}')
    jobs = {
        "works": ["json.tool", str(tmp_path / "figures.json")],
        "fails": ["json.tool", str(tmp_path / "absent.json")],
    }
    results = dict(gpu_check.run_within(600, jobs))
    assert results["works"]["figures"] == {"speed": 3}
    assert results["fails"]["status"] == "failed"
    assert "absent.json" in results["fails"]["output"][-1]
    [(_, result)] = gpu_check.run_within(0, {"endless": ["timeit", "while True: pass"]})
    assert result["status"] == "out of time"


def test_the_gpu_check_gives_bench_options_that_it_takes(monkeypatch, tmp_path):
    chosen = []
    monkeypatch.setattr(commands, "bench", lambda options: chosen.append(options) or Report("", {}))
    for module, *arguments in gpu_check.jobs(tmp_path).values():
        assert module != "challenge" or main(arguments) == 0
    assert (chosen[0].precision, chosen[0].compile) == ("fp32", False)
    assert chosen[-1].against == str(tmp_path / "model/SR/LF_DET.py")


def test_the_scans_benchmark_finds_the_scan_in_a_step(capsys):
    scan.main("lftransmamba_k6", patch=2, repeats=1)
    figures = json.loads(capsys.readouterr().out)
    assert figures["steps"] == 100
    assert 0 < figures["share_of_step"] < 1


@pytest.mark.slow
def test_bench_compares_two_networks_and_times_the_stages(tmp_path, capsys):
    (tmp_path / "ours.py").write_text(OUR_STYLE)
    (tmp_path / "peer.py").write_text(BASICLFSR_STYLE)
    options = f"--against {tmp_path}/peer.py --data {write_scenes(tmp_path / 'data', SMALL_DATA)} --json"
    sizes = "--patch 4 --size 6 9 --repeats 1 --scenes 1"
    assert main(f"bench --model {tmp_path}/ours.py {sizes} {options}".split()) == 0
    figures = json.loads(capsys.readouterr().out)
    rows = figures["networks"]
    assert [row["work"] for row in rows] == ["tile", "tile", "step", "step", "scene", "scene"]
    assert {row["precision"] for row in rows[1::2]} == {"fp32"}
    assert figures["ratios"]["step"]["speed"] == rows[3]["seconds"] / rows[2]["seconds"]
    assert ["share_of_peak" in row for row in rows] == [True, False, True, False, False, False]
    assert (figures["stages"]["training_scenes"], figures["stages"]["zip_scenes"]) == (2, 1)


@pytest.mark.slow
def test_bench_times_another_task_beside_the_plain_network(capsys):
    assert (
        main(
            [
                "bench",
                "--model",
                "distg_asr",
                "--against",
                "plain",
                "--only",
                "scene",
                "stages",
                "--patch",
                "4",
                "--size",
                "6",
                "9",
                "--json",
            ]
        )
        == 0
    )
    figures = json.loads(capsys.readouterr().out)
    assert [row["model"] for row in figures["networks"]] == ["distg_asr", "plain"]
    assert not figures["stages"]
