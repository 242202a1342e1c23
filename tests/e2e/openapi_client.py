"""Uses `kneepoint console` through the package `generated`, made from its openapi.json. Usage: PORT TOKEN"""

import sys
import time

from generated import AuthenticatedClient
from generated.api.default import get_report_json, get_report_md, get_run, list_plans, list_runs, start_run
from generated.models import Options, Problem, RunRequest, RunRequestCommand, RunStarted, RunStatus, Schedule

port, token = sys.argv[1:]
client = AuthenticatedClient(f"http://127.0.0.1:{port}/api/v1", token, httpx_args={"trust_env": False})
plan = list_plans.sync(client=client).plans[1]
assert (plan.path, plan.workloads) == ("short.toml", ["append"]), plan

options = Options(rates=[10, 30], duration_secs=0.3, repeat=1)
schedule = start_run.sync(client=client, body=RunRequest(plan=plan.path, options=options, dry_run=True))
assert isinstance(schedule, Schedule) and schedule.scheduled_seconds == 0.6, schedule
refusal = start_run.sync(client=client, body=RunRequest(plan=plan.path, options=Options(rates=[101])))
assert isinstance(refusal, Problem) and "max_rate" in refusal.error, refusal

for command in (RunRequestCommand.CHECK, RunRequestCommand.RUN):
    given = options if command == RunRequestCommand.RUN else Options()
    started = start_run.sync(client=client, body=RunRequest(command=command, plan=plan.path, options=given))
    assert isinstance(started, RunStarted), started
    while (run := get_run.sync(started.run_id, client=client)).status == RunStatus.RUNNING:
        time.sleep(0.05)
    assert run.status == RunStatus.COMPLETE, run

assert [point.value for point in run.series[0].points] == [10, 30], run
assert get_report_json.sync(run.run_id, client=client)["series"][0]["sentence"] == run.sentence
assert "append" in get_report_md.sync(run.run_id, client=client)
assert list_runs.sync(client=client, limit=1).runs[0].run_id == run.run_id
