"""Runs Turnmark's harness as a Harbor agent: `harbor run --agent turnmark_harbor:TurnmarkAgent`.

The agent loop is a `turnmark run --harbor-relay` process on the host. This module starts it and relays its commands to
`environment.exec`. The message format is defined in Turnmark's `src/harness/harbor-relay.ts`.
"""

import asyncio
import contextlib
import json
import shutil
from collections.abc import Mapping
from importlib import metadata
from typing import Any, Literal, override

from harbor.agents.base import BaseAgent
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.options import AgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from pydantic import Field

__all__ = ["TurnmarkAgent", "TurnmarkOptions"]

CANCEL_TIMEOUT_SECONDS = 60
MAX_MESSAGE_BYTES = 2**20

type Message = dict[str, Any]


class ApiError(RuntimeError):
    """The harness failed for a reason outside the model's control.

    Harbor selects its error policy by class name. Under this one the trial may be retried, and its reward is not valid.
    """


class TurnmarkOptions(AgentOptions):
    """Agent arguments. Each field except `executable` is the `turnmark run` option of the same name."""

    executable: str = Field(default="turnmark", description="Name or path of the Turnmark command.")
    tier: str | None = Field(default=None, description="Context management, T0 to T4.")
    window: str | None = Field(default=None, description="Budget for a request's input, such as 32k.")
    planning: bool = True
    action_space: str | None = Field(default=None, description="tools or bash.")
    system_prompt: str | None = Field(default=None, description="Path of a file that replaces the system prompt.")
    max_steps: int | None = None
    limit: dict[str, str] = Field(default={}, description='Harness limits, such as {"temperature": "none"}.')
    set: dict[str, str] = Field(default={}, description="Additional setting keys.")
    api: Literal["chat", "responses"] | None = None
    budget: float | None = Field(default=None, description="Maximum cost of one trial in USD.")
    budget_tokens: str | None = Field(default=None, description="Maximum tokens of one trial, if there is no price.")
    price: str | None = Field(default=None, description="Input and output price in USD per million tokens.")
    allow_host: list[str] = Field(default=[], description="Private hosts that web_fetch may access.")
    deny: list[str] = Field(default=[], description="Permission rules, as TOOL or TOOL:PATTERN.")

    def build_arguments(self) -> list[str]:
        """Return the command-line options of `turnmark run`."""
        arguments = [] if self.planning else ["--no-planning"]
        if self.disable_web_search:
            arguments.append("--deny=web_fetch")
        fields = self.model_dump(exclude={"executable", "planning", "disable_web_search"}, exclude_none=True)
        for name, value in fields.items():
            match value:
                case dict():
                    values = [f"{key}={item}" for key, item in value.items()]
                case list():
                    values = value
                case _:
                    values = [value]
            arguments += [f"--{name.replace('_', '-')}={item}" for item in values]
        return arguments


class TurnmarkAgent(BaseAgent):
    """Keeps the agent loop and the API key on the host; only commands enter the environment."""

    capabilities = AgentCapabilities(atif=True, reasoning_effort=True)
    options_model = TurnmarkOptions
    options: TurnmarkOptions

    @staticmethod
    @override
    def name() -> str:
        return "turnmark"

    @override
    def version(self) -> str:
        return metadata.version("turnmark-harbor")

    @classmethod
    @override
    def preflight(cls, kwargs: dict[str, Any] | None = None, env: Mapping[str, str] | None = None) -> None:
        super().preflight(kwargs, env)
        executable = TurnmarkOptions.model_validate(kwargs or {}).executable
        if shutil.which(executable) is None:
            raise ValueError(f"executable ({executable}) not found; install Turnmark, or pass --ak executable=PATH")

    @override
    async def setup(self, environment: BaseEnvironment) -> None:
        if not self.model_name:
            raise ValueError("TurnmarkAgent requires a model name; pass --model")
        if self.mcp_servers or self.skills_dir:
            raise ValueError("The task provides mcp_servers or skills_dir, which Turnmark's harness does not support")

    @override
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        process = await asyncio.create_subprocess_exec(
            self.options.executable,
            "run",
            "--harbor-relay",
            f"--model={self.model_name}",
            f"--out={self.logs_dir / 'trajectory.json'}",
            *self.options.build_arguments(),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            limit=MAX_MESSAGE_BYTES,
            # Ctrl-C must reach the process as a `cancel` message, while commands are still being relayed.
            start_new_session=True,
        )
        start_message = {
            "type": "start",
            "instruction": instruction,
            "task_directory": str(environment.environment_dir.resolve().parent),
            "network_mode": environment.network_policy.network_mode.value,
            "allowed_hosts": environment.network_policy.allowed_hosts,
        }
        send_message(process, start_message)
        relay = asyncio.create_task(relay_messages(process, environment, context))
        try:
            await asyncio.shield(relay)
        except asyncio.CancelledError:
            # Harbor's agent timeout. The running command must be killed before the verifier starts.
            send_message(process, {"type": "cancel"})
            with contextlib.suppress(TimeoutError, ApiError):
                await asyncio.wait_for(relay, CANCEL_TIMEOUT_SECONDS)
            raise
        finally:
            relay.cancel()
            if process.returncode is None:
                process.kill()


def send_message(process: asyncio.subprocess.Process, message: Message) -> None:
    if process.stdin is not None and not process.stdin.is_closing():
        process.stdin.write(f"{json.dumps(message)}\n".encode())


async def relay_command(process: asyncio.subprocess.Process, environment: BaseEnvironment, request: Message) -> None:
    """Run one `exec` request. It has no timeout: Turnmark kills a command with another request."""
    try:
        result = await environment.exec(request["command"], user="root" if request["as_root"] else None)
        text, failed = f"{result.stdout or ''}\n{result.stderr or ''}", False
    except Exception as error:  # noqa: BLE001 - each environment class raises its own exception types.
        text, failed = repr(error), True
    send_message(process, {"type": "output", "id": request["id"], "text": text, "failed": failed})


async def relay_messages(
    process: asyncio.subprocess.Process, environment: BaseEnvironment, context: AgentContext
) -> None:
    """Serve `process` until it exits. Raise `ApiError` if the run cannot be scored."""
    assert process.stdout is not None and process.stderr is not None
    result: Message | None = None
    commands: list[asyncio.Task[None]] = []
    async with asyncio.TaskGroup() as tasks:
        stderr = tasks.create_task(process.stderr.read())
        async for line in process.stdout:
            message = json.loads(line)
            if message["type"] == "exec":
                commands.append(tasks.create_task(relay_command(process, environment, message)))
            else:
                result = message
        for command in commands:
            command.cancel()
    exit_code = await process.wait()
    if result is None:
        raise ApiError(f"turnmark exited with {exit_code}: {stderr.result().decode(errors='replace').strip()}")
    context.n_input_tokens = result["input_tokens"]
    context.n_cache_tokens = result["cached_tokens"]
    context.n_output_tokens = result["output_tokens"]
    context.cost_usd = result["cost_usd"]
    context.metadata = {"stop_reason": result["stop_reason"]}
    if result["error"] is not None:
        raise ApiError(f"{result['stop_reason']}: {result['error']}")
