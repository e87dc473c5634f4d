"""Imports ATIF files into Inspect Scout and labels their turns, with one request for each transcript."""

import asyncio
import json
import os
import resource
import sys
from pathlib import Path
from typing import Literal

from inspect_ai.model import GenerateConfig
from inspect_scout import AnswerStructured, Scanner, Transcript, llm_scanner, scan, scanner, transcripts_db, transcripts_from
from inspect_scout.sources import atif
from pydantic import BaseModel, Field


class TurnLabel(BaseModel):
    unit: int = Field(description="The number of the assistant turn, from 1.")
    label: Literal["L", "R", "F", "V", "O"] = Field(description="Its phase.")


class TurnLabels(BaseModel):
    labels: list[TurnLabel] = Field(description="One entry for each assistant turn.")


@scanner(messages="all")
def turn_phase() -> Scanner[Transcript]:
    question = Path("question.txt").read_text()
    return llm_scanner(question=question, answer=AnswerStructured(type=TurnLabels), context_window=1_000_000)


async def import_runs(directory: str) -> None:
    async with transcripts_db("scout-transcripts") as database:
        await database.insert(atif(path=directory))


def print_usage() -> None:
    """Prints the total CPU time, and the peak memory of the largest process, as report-usage.cjs does."""
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    usage = {
        "userCPUTime": sum(usage.ru_utime for usage in usages) * 1e6,
        "systemCPUTime": sum(usage.ru_stime for usage in usages) * 1e6,
        "maxRSS": max(usage.ru_maxrss for usage in usages),
    }
    print(f"\nusage {json.dumps(usage)}", file=sys.stderr)


if __name__ == "__main__":
    runs_directory, model, concurrency = sys.argv[1], sys.argv[2], int(sys.argv[3])
    asyncio.run(import_runs(runs_directory))
    status = scan(
        [turn_phase()],
        transcripts_from("scout-transcripts"),
        model=f"openai-api/local/{model}",
        model_config=GenerateConfig(max_connections=concurrency),
        max_transcripts=concurrency,
        max_processes=min(4, os.process_cpu_count() or 1),
        display="none",
        fail_on_error=True,
    )
    if not status.complete:
        sys.exit(f"The scan did not complete: {status.errors}")
    print_usage()
