-- BullMQ schedules chunks and sweep runs, so their lease and retry columns go. Leases move to one table.
DROP TABLE "process";

CREATE TABLE "worker" (
    "id" TEXT NOT NULL,
    "queue_scope" TEXT NOT NULL,
    "heartbeat_at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "worker_pkey" PRIMARY KEY ("id")
);

CREATE TABLE "lease" (
    "key" TEXT NOT NULL,
    "owner_id" TEXT NOT NULL,
    "work_id" TEXT NOT NULL,

    CONSTRAINT "lease_pkey" PRIMARY KEY ("key")
);

CREATE TABLE "model_rate_limit" (
    "model" TEXT NOT NULL,
    "cooldown_ends_at" TIMESTAMPTZ(6) NOT NULL DEFAULT CURRENT_TIMESTAMP,
    "next_start_at" TIMESTAMPTZ(6) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "model_rate_limit_pkey" PRIMARY KEY ("model")
);
INSERT INTO "model_rate_limit" SELECT "model", "opens_at", "next_turn_at" FROM "model_gate";
DROP TABLE "model_gate";

ALTER TABLE "label_job" RENAME COLUMN "lane" TO "queue_scope";
ALTER TABLE "label_job" RENAME COLUMN "spell" TO "attempt";
ALTER TABLE "label_job" RENAME COLUMN "spell_began_at" TO "attempt_started_at";
ALTER TABLE "label_job" RENAME COLUMN "spell_base" TO "units_before_attempt";
ALTER TABLE "label_job" RENAME COLUMN "trial_passed" TO "preflight_passed";
ALTER TABLE "label_job" DROP COLUMN "holder",
    ADD COLUMN "judge" TEXT,
    ADD COLUMN "selection" TEXT,
    ADD COLUMN "pause_cause" TEXT,
    ADD COLUMN "certification" TEXT,
    ADD COLUMN "call_problem" TEXT;

UPDATE "label_job" SET
    "judge" = coalesce(substring("plan" FROM '"judge":"(llm|cascade)"'), 'rules'),
    "plan" = replace("plan", ',"deadlineMs":', ',"timeoutMs":'),
    -- PostgreSQL's JSON operators reject escaped NULs and lone surrogates.
    "selection" = (
        SELECT json_build_object('taxonomy', r->'taxonomy', 'where', coalesce(r->'where', '[]'),
            'trajectories', json_array_length(r->'trajectories'), 'sample', NULL)::text
        FROM (SELECT regexp_replace("request", '\\u(0000|d[89a-f][0-9a-f]{2})', '\\ufffd', 'g')::json AS r) parsed),
    "pause_cause" = CASE WHEN "state" <> 'paused' THEN NULL
        WHEN "reason" LIKE 'The budget%' THEN 'budget'
        WHEN "reason" = 'It was paused on request' THEN 'requested'
        WHEN "reason" LIKE 'The command that%' THEN 'interrupted'
        WHEN "reason" ~ '^HTTP 40[13]' THEN 'auth'
        WHEN "reason" ~ '^HTTP (402|429)' THEN 'quota'
        WHEN "reason" LIKE 'HTTP 404%' THEN 'model'
        ELSE 'endpoint' END;
ALTER TABLE "label_job" ALTER COLUMN "judge" SET NOT NULL, ALTER COLUMN "selection" SET NOT NULL;

ALTER TABLE "job_chunk" DROP COLUMN "holder", DROP COLUMN "errors";
ALTER TABLE "job_chunk" RENAME COLUMN "counted" TO "checkpointed_units";

ALTER TABLE "budget" RENAME COLUMN "holds" TO "reservations";

ALTER TABLE "model_call" RENAME COLUMN "reply" TO "response";
ALTER TABLE "model_call" ADD COLUMN "batch_result" TEXT;

ALTER TABLE "sweep" RENAME COLUMN "lane" TO "queue_scope";
ALTER TABLE "sweep" RENAME COLUMN "outages" TO "endpoint_failures";
ALTER TABLE "sweep" DROP COLUMN "holder";
UPDATE "sweep" SET "plan" =
    regexp_replace("plan", '(\{"benchmark":"(?:[^"\\]|\\.)*","id":"(?:[^"\\]|\\.)*",)"folder":', '\1"directory":', 'g');

ALTER TABLE "sweep_run" DROP COLUMN "holder", DROP COLUMN "attempts", DROP COLUMN "retry_at";
