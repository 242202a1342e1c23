"""Uses `kneepoint mcp` through the official SDK. Usage: mcp_client.py SCENARIO KNEEPOINT ARGUMENT..."""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters

ROOT = Path("root")


async def call(client: Client, tool: str, **arguments: Any) -> dict[str, Any]:
    """The SDK checks each answer against the tool's output schema."""
    result = await client.call_tool(f"reliability_{tool}", arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def refused(client: Client, cause: str, tool: str, **arguments: Any) -> None:
    result = await client.call_tool(f"reliability_{tool}", arguments)
    assert result.is_error and cause in result.content[0].text, (cause, result)


async def follow(client: Client, run_id: str) -> dict[str, Any]:
    while (run := await call(client, "get_run", run_id=run_id, wait_seconds=0.1))["status"] == "running":
        assert run["progress"]["trials_finished"] <= run["progress"]["trial_count"] and run["series"] == [], run
    return run


async def load_begins() -> None:
    events = ROOT / "events"
    while not (events.exists() and "load" in events.read_text()):
        await asyncio.sleep(0.01)


def save(name: str, report: dict[str, Any]) -> None:
    (ROOT / name).parent.mkdir(exist_ok=True)
    (ROOT / name).write_text(json.dumps(report))


async def sweep_and_compare(client: Client) -> None:
    tools = (await client.list_tools()).tools
    names = [tool.name for tool in tools]
    assert len(set(names)) == len(names) and any(name.endswith("run_capacity") for name in names), names
    assert all(tool.description and tool.output_schema for tool in tools), tools

    schedule = await call(client, "dry_run", plan="sweep.toml", vars={"lost": 0})
    assert (schedule["values"], schedule["trial_count"], schedule["scheduled_seconds"]) == ([20, 40], 2, 1), schedule
    assert not (ROOT / "events").exists()

    good_id = (await call(client, "run_capacity", plan="sweep.toml", reports=["out/good.json"]))["run_id"]
    run = await follow(client, good_id)
    good = json.loads((ROOT / "out/good.json").read_text())
    assert (run["status"], run["findings"], run["cleanup_complete"]) == ("complete", [], True), run
    [series], [saved] = run["series"], good["series"]
    assert series["sentence"] == saved["sentence"] and "There were no findings" in series["sentence"], series
    assert [point["value"] for point in series["points"]] == [20, 40]
    assert series["points"][0]["latency_ms"]["p99"] == saved["points"][0]["latency_ms"]["p99"] >= 1
    assert len(json.dumps(run)) < 6000, run

    started = await call(client, "run_capacity", plan="sweep.toml", vars={"lost": 1}, reports=["out/lossy.json"])
    run = await follow(client, started["run_id"])
    assert not run["gates_passed"] and run["findings"][0]["invariant"] == "counter", run

    # No comparison accepts a debug build's run. Under one, the verdicts come from copies without that mark.
    lossy = json.loads((ROOT / "out/lossy.json").read_text())
    candidate = {"run_id": started["run_id"]}
    is_debug = good["config"]["debug_build"]
    good["config"]["debug_build"] = lossy["config"]["debug_build"] = False
    good["host"]["git"] = {"commit": "1" * 40, "branch": "main", "dirty": False}
    save("runs/good.json", good)
    if is_debug:
        await refused(client, "the candidate was measured with a debug", "compare_run", **candidate, history="runs")
        save("lossy.json", lossy)
        candidate = {"candidate": "lossy.json"}
    for base in ({"base": "runs/good.json"}, {"history": "runs"}):
        comparison = await call(client, "compare_run", **candidate, **base)
        assert comparison["verdict"] == "regression" and "counter invariant" in comparison["sentence"], comparison
        assert comparison["base"].endswith("runs/good.json"), comparison
    await refused(client, "no run of branch `topic`", "compare_run", **candidate, history="runs", branch="topic")
    await refused(client, "leads outside", "compare_run", **candidate, base="../outside.toml")


async def cancel(client: Client) -> None:
    run_id = (await call(client, "run_capacity", plan="long.toml"))["run_id"]
    await load_begins()
    run = await call(client, "get_run", run_id=run_id)
    assert run["status"] == "running" and 0 < run["progress"]["seconds_left"] <= 600, run
    await refused(client, f"run {run_id} is still measuring", "run_capacity", plan="sweep.toml")
    await refused(client, "still measuring", "compare_run", run_id=run_id, history=".")
    run = await call(client, "cancel_run", run_id=run_id)
    assert (run["status"], run["cleanup_complete"]) == ("interrupted", True), run
    assert await call(client, "cancel_run", run_id=run_id) == run

    search = {"p99_ms": 60000, "by": "clients", "to": 2, "budget": "20s"}
    schedule = await call(client, "dry_run", plan="sweep.toml", search=search)
    assert (schedule["search"]["to"], schedule["scheduled_seconds"]) == (2, 20), schedule
    started = await call(client, "find_limit", plan="sweep.toml", search=search, reports=["found.json"])
    run = await follow(client, started["run_id"])
    assert run["status"] == "complete" and run["series"][0]["points"][-1]["value"] == 2, run
    command = json.loads((ROOT / "found.json").read_text())["config"]["command"]
    assert command[1] == "find" and command[3:7] == ["--p99-ms=60000", "--by=clients", "--to=2", "--budget=20s"], (
        command
    )

    next_id = (await call(client, "run_capacity", plan="sweep.toml"))["run_id"]
    assert (await follow(client, next_id))["status"] == "complete"


async def refusals(client: Client) -> None:
    # The policy was read at the start, so not even its file loosens it now.
    Path("policy.toml").write_text("")
    (ROOT / "link.toml").symlink_to("../outside.toml")
    for tool in ("run_capacity", "dry_run"):
        await refused(client, "rate 101 is over max_rate = 100", tool, plan="fast.toml")
        await refused(client, "unknown field `policy`", tool, plan="fast.toml", policy="policy.toml")
        for plan in ("../outside.toml", str(Path("outside.toml").resolve()), "link.toml"):
            await refused(client, "leads outside", tool, plan=plan)
        await refused(client, "is not a file", tool, plan="absent.toml")
        await refused(client, "`lsot`", tool, plan="sweep.toml", vars={"lsot": "1"})
    await refused(client, "leads outside", "run_capacity", plan="sweep.toml", reports=["../run.json"])
    await refused(client, "rate 101 is over max_rate = 100", "find_limit", plan="sweep.toml", search={"to": 101})
    await refused(client, "`find` has no option `rates`", "find_limit", plan="sweep.toml", search={"rates": [1]})
    await refused(client, "no-such-server", "run_capacity", plan="missing.toml")
    await refused(client, "there is no run", "get_run", run_id="0")
    await refused(client, "from 0 to 50", "get_run", run_id="0", wait_seconds=-1)
    assert not (ROOT / "events").exists()


async def builds(client: Client) -> None:
    """The root is a repository whose last commit made every request five times as slow."""
    terms = {"budget": "2m", "min_change": 0.5}
    schedule = await call(client, "dry_run", plan="capacity.toml", builds={"base_ref": "HEAD~1", "terms": terms})
    assert (schedule["scheduled_seconds"], schedule["sampling"]["picks_load"]) == (120, False), schedule
    await refused(
        client, "there is no commit `--help`", "compare_builds", plan="capacity.toml", builds={"base_ref": "--help"}
    )
    outside = {"base": {"bin_dir": ".."}, "candidate": {"bin_dir": "."}}
    await refused(client, "leads outside", "compare_builds", plan="capacity.toml", builds=outside)

    sides = {"base_ref": "HEAD~1", "terms": terms}
    started = await call(client, "compare_builds", plan="capacity.toml", builds=sides, reports=["ab.json"])
    run = await follow(client, started["run_id"])
    assert run["comparison"]["sentence"] == json.loads((ROOT / "ab.json").read_text())["sentence"], run
    assert (run["comparison"]["verdict"], run["cleanup_complete"]) == ("regression", True), run
    assert "reliability_get_run" in started["next"] and "reliability_bisect" in run["next"], (started, run)

    started = await call(client, "bisect", plan="capacity.toml", commits={"good": "HEAD~1", "terms": terms})
    run = await follow(client, started["run_id"])
    assert run["bisection"]["culprit"]["subject"] == "Slow down", run


async def holding(client: Client) -> None:
    burst = {"rate": 20, "peak": 40, "spike_secs": 1, "duration_secs": 2}
    for tool, terms, answer in (("spike", burst, "spike"), ("soak", {"rate": 20, "duration_secs": 5}, "soak")):
        started = await call(client, tool, plan="sweep.toml", terms=terms, reports=[f"{tool}.json"])
        run, saved = await follow(client, started["run_id"]), json.loads((ROOT / f"{tool}.json").read_text())
        assert (run["sentence"], run[answer]["verdict"]) == (saved["sentence"], saved["verdict"]), run
    await refused(client, "over max_rate = 100", "spike", plan="sweep.toml", terms={**burst, "peak": 101})

    race = {"try": ["lost=1,0"], "rate": 50, "budget": "15s"}
    run = await follow(client, (await call(client, "tune", plan="sweep.toml", terms=race))["run_id"])
    loser = run["tuning"]["ranking"][-1]
    assert (loser["vars"], loser["standing"]) == ({"lost": "1"}, "failed"), run


async def flags(client: Client) -> None:
    schemas = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
    offered = schemas["reliability_run_capacity"]["properties"]["terms"]["properties"].keys()
    assert {"levels", "rates", "target"} <= offered and not {"url", "policy", "history"} & offered, offered
    bisect = schemas["reliability_bisect"]
    assert (bisect["required"], bisect["properties"]["commits"]["required"]) == (["plan", "commits"], ["good"]), bisect

    schedule = await call(client, "dry_run", plan="sweep.toml", run={"levels": [1, 3], "repeat": 2})
    assert (schedule["parameter"], schedule["values"], schedule["trial_count"]) == ("clients", [1, 3], 4), schedule
    sides = {"base": {"lost": 0}, "candidate": ["lost=1"], "terms": {"rates": "30"}}
    assert (await call(client, "dry_run", plan="sweep.toml", builds=sides))["values"] == [30]

    plan = (ROOT / "sweep.toml").read_text()
    (ROOT / "two.toml").write_text(plan + plan[plan.index("[targets.") :].replace("targets.fixture", "targets.other"))
    terms = {"target": "other", "rates": [30]}
    started = await call(client, "run_capacity", plan="two.toml", terms=terms, reports=["other.json"])
    run, config = await follow(client, started["run_id"]), json.loads((ROOT / "other.json").read_text())["config"]
    assert (run["result"], config["target"], config["values"]) == ("passed", "other", [30]), run

    for cause, wrong in (
        ("rate 101 is over max_rate = 100", {"rates": [101]}),
        ("`policy` is fixed", {"policy": "other.toml"}),
        ("`profile` is not among the terms", {"profile": "auto"}),
        ("leads outside", {"bin_dir": ".."}),
        ("`terms` takes an object", [1]),
    ):
        await refused(client, cause, "run_capacity", plan="sweep.toml", terms=wrong)


async def from_nothing(client: Client) -> None:
    """The root is empty."""
    listed = await call(client, "list_plans")
    assert listed["plans"] == [] and "reliability_starter_plan" in listed["next"], listed
    await refused(client, "cannot tell how to start a server", "init_plan")
    (ROOT / "Procfile").write_text("web: python3 -m http.server -b 127.0.0.1 $PORT")
    made = await call(client, "init_plan", dry_run=True)
    assert "http.server" in made["text"] and not made["written"] and "without dry_run" in made["next"], made
    (ROOT / "Procfile").unlink()
    shown = await call(client, "starter_plan", kind="grpc")
    assert list(shown["files"]) == ["capacity.toml", "etcd-kv.proto"] and not any(ROOT.iterdir()), shown
    await refused(client, "leads outside", "starter_plan", write_to="../capacity.toml")
    (ROOT / "calls").write_text("curl localhost/a -u ann:s3cr3t")
    imported = await call(client, "import_plan", file="calls")
    assert imported["variables"] == ["PASSWORD"] and "get_a" in imported["text"] and not imported["written"], imported
    await refused(client, "leads outside", "import_plan", file="calls", write_to="../capacity.toml")
    starter = await call(client, "starter_plan", write_to="capacity.toml")
    assert starter["files"] == {"capacity.toml": (ROOT / "capacity.toml").read_text()}, starter
    await refused(client, "already exists", "starter_plan", write_to="capacity.toml")
    assert [plan["path"] for plan in (await call(client, "list_plans"))["plans"]] == ["capacity.toml"]

    assert "targets" in (await call(client, "plan_schema"))["schema"]["properties"]
    assert "command" in (await call(client, "plan_schema", definition="Target"))["schema"]["properties"]
    await refused(client, "Operation", "plan_schema", definition="operation")

    run = await call(client, "check_plan", plan="capacity.toml")
    assert run["check"]["passed"] and "reliability_compare_builds" in run["next"] and len(json.dumps(run)) < 4000, run
    (ROOT / "wrong.toml").write_text(starter["files"]["capacity.toml"].replace('path = "/', 'path = "/absent'))
    run = await call(client, "check_plan", plan="wrong.toml")
    assert not run["check"]["passed"] and "404" in run["check"]["calls"][0]["error"] and "check again" in run["next"], (
        run
    )


async def main(scenario: str, program: str, *arguments: str) -> None:
    every = (sweep_and_compare, cancel, refusals, builds, holding, flags, from_nothing)
    scenarios = {run.__name__: run for run in every}
    async with Client(StdioServerParameters(command=program, args=list(arguments))) as client:
        await scenarios[scenario](client)


asyncio.run(main(*sys.argv[1:]))
