"""A verifiers solver that asks a judge for help in the middle of its own rollout.

Both borrow one sandbox at once, and each has its own variables. With a lock on the sandbox the
solver would wait for a judge that could not start.

    MODEL_URL=… MODEL_KEY=… python nested_judge.py MODEL [per-connection | per-agent]
"""

import asyncio
import os
import sys

import verifiers.v1 as vf
from cohab.verifiers import CohabBackend

SOLVE = (
    "Write a haiku to haiku.txt, and sign it with the value of $ROLE. "
    "Then run `ask judge haiku.txt`, and reply with what the judge said."
)


class Role(vf.Task):
    def runtime_env(self) -> dict[str, str]:
        return {"ROLE": self.data.name}


async def main(model: str, gate: str = "per-connection") -> None:
    seat = vf.AgentConfig(
        model=model,
        client={"type": "eval", "base_url": os.environ["MODEL_URL"], "api_key_var": "MODEL_KEY"},
        harness={"id": "cohab-llm"},
        runtime={
            "type": "custom",
            "import_path": "cohab.verifiers.CohabBackend",
            "allow": [],
            "gate": gate,
        },
    )
    solver, judge = vf.Agent(seat), vf.Agent(seat)

    async with solver.provision() as box:

        async def review(path: str) -> str:
            # A published function works on its caller's turn, so `per-agent` lets the judge in.
            prompt = f"Grade {path} in one line, and sign it with the value of $ROLE."
            return await play(judge, "judge", prompt, box)

        assert isinstance(box.backend, CohabBackend)
        await box.backend.sandbox.publish("judge", review)
        print(await play(solver, "solver", SOLVE, box))


async def play(agent: vf.Agent, role: str, prompt: str, box: vf.Runtime) -> str:
    trace = await agent.run(Role(vf.TaskData(name=role, prompt=prompt)), runtime=box)
    if not trace.ok:
        raise RuntimeError(f"the {role} failed: {trace.last_error.message}")
    return trace.last_reply


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    asyncio.run(main(*sys.argv[1:]))
