-- The columns of tasks' dataset rows.
CREATE TABLE "task_columns" (
    "dataset_id" INTEGER NOT NULL,
    "task" TEXT NOT NULL,
    "json" TEXT NOT NULL,

    CONSTRAINT "task_columns_pkey" PRIMARY KEY ("dataset_id","task")
);
ALTER TABLE "task_columns" ADD CONSTRAINT "task_columns_dataset_id_fkey" FOREIGN KEY ("dataset_id") REFERENCES "dataset"("id") ON DELETE CASCADE ON UPDATE CASCADE;

-- The experiment in which a task of a results file has no log.
ALTER TABLE "task_fact" ADD COLUMN "peer_seq" INTEGER;
CREATE INDEX "task_fact_peer_seq_idx" ON "task_fact"("peer_seq");
ALTER TABLE "task_fact" ADD CONSTRAINT "task_fact_peer_seq_fkey" FOREIGN KEY ("peer_seq") REFERENCES "trajectory"("seq") ON DELETE SET NULL ON UPDATE CASCADE;

-- How each run was imported. The next import into a dataset computes the match keys of its existing runs.
CREATE TABLE "run_source" (
    "seq" INTEGER NOT NULL,
    "dataset_id" INTEGER NOT NULL,
    "match_key" BIGINT,
    "match_setting" JSONB,
    "json" TEXT,

    CONSTRAINT "run_source_pkey" PRIMARY KEY ("seq")
);
INSERT INTO "run_source" ("seq", "dataset_id") SELECT "seq", "dataset_id" FROM "trajectory";
CREATE INDEX "run_source_dataset_id_match_key_idx" ON "run_source"("dataset_id", "match_key");
ALTER TABLE "run_source" ADD CONSTRAINT "run_source_seq_fkey" FOREIGN KEY ("seq") REFERENCES "trajectory"("seq") ON DELETE CASCADE ON UPDATE CASCADE;

-- Datasets that label their arrivals, and the runs that wait for such a job.
CREATE TABLE "auto_label" (
    "dataset_id" INTEGER NOT NULL,
    "request" TEXT NOT NULL,
    "job_ids" TEXT[],
    "error" TEXT,

    CONSTRAINT "auto_label_pkey" PRIMARY KEY ("dataset_id")
);
ALTER TABLE "auto_label" ADD CONSTRAINT "auto_label_dataset_id_fkey" FOREIGN KEY ("dataset_id") REFERENCES "dataset"("id") ON DELETE CASCADE ON UPDATE CASCADE;

CREATE TABLE "arrival" (
    "seq" INTEGER NOT NULL,
    "dataset_id" INTEGER NOT NULL,

    CONSTRAINT "arrival_pkey" PRIMARY KEY ("seq")
);
ALTER TABLE "arrival" ADD CONSTRAINT "arrival_seq_fkey" FOREIGN KEY ("seq") REFERENCES "trajectory"("seq") ON DELETE CASCADE ON UPDATE CASCADE;
ALTER TABLE "arrival" ADD CONSTRAINT "arrival_dataset_id_fkey" FOREIGN KEY ("dataset_id") REFERENCES "auto_label"("dataset_id") ON DELETE CASCADE ON UPDATE CASCADE;
