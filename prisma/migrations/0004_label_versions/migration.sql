ALTER TABLE "person_label" RENAME TO "human_label";
ALTER SEQUENCE "person_label_id_seq" RENAME TO "human_label_id_seq";
ALTER TABLE "human_label" RENAME CONSTRAINT "person_label_pkey" TO "human_label_pkey";
ALTER TABLE "human_label" RENAME CONSTRAINT "person_label_rater_id_fkey" TO "human_label_rater_id_fkey";
ALTER TABLE "human_label" RENAME CONSTRAINT "person_label_seq_fkey" TO "human_label_seq_fkey";
ALTER INDEX "person_label_rater_id_seq_unit_idx" RENAME TO "human_label_rater_id_seq_unit_idx";
ALTER INDEX "person_label_seq_idx" RENAME TO "human_label_seq_idx";

ALTER TABLE "human_label" ADD COLUMN "weight" DOUBLE PRECISION, ADD COLUMN "pooled_weight" DOUBLE PRECISION;

ALTER TABLE "audit" ADD COLUMN "sheet_exported_at" TIMESTAMPTZ(3), ADD COLUMN "deleted_at" TIMESTAMPTZ(3);

ALTER TABLE "token" ADD COLUMN "audit_ids" TEXT[] DEFAULT ARRAY[]::TEXT[];

-- Existing tokens do not record their audit. The first token of a name within a minute of an audit's creation is
-- that audit's link. Any other token is limited to the audits that its name was in when it was issued.
WITH membership AS (
    SELECT DISTINCT a.id, a.created_at, r.name
    FROM "audit" a JOIN "audit_item" i ON i.audit_id = a.id JOIN "rater" r ON r.id = i.rater_id
), link AS (
    SELECT m.id AS audit_id, min(t.id) AS token_id
    FROM membership m JOIN "token" t ON t.name = m.name AND t.role = 'annotator'
        AND t.created_at BETWEEN m.created_at AND m.created_at + INTERVAL '1 minute'
    GROUP BY m.id, m.name
)
UPDATE "token" t SET "audit_ids" = COALESCE(
    (SELECT array_agg(audit_id) FROM link WHERE token_id = t.id),
    (SELECT array_agg(m.id) FROM membership m WHERE m.name = t.name AND m.created_at <= t.created_at),
    ARRAY[]::TEXT[]
) WHERE t.role = 'annotator';

CREATE TABLE "pending_label_chunk" (
    "id" SERIAL NOT NULL,
    "rater_id" INTEGER NOT NULL,
    "labels" BYTEA NOT NULL,

    CONSTRAINT "pending_label_chunk_pkey" PRIMARY KEY ("id")
);

ALTER TABLE "pending_label_chunk" ADD CONSTRAINT "pending_label_chunk_rater_id_fkey" FOREIGN KEY ("rater_id") REFERENCES "rater"("id") ON DELETE CASCADE ON UPDATE CASCADE;

CREATE TABLE "tuning_run" (
    "rater_id" INTEGER NOT NULL,
    "seq" INTEGER NOT NULL,

    CONSTRAINT "tuning_run_pkey" PRIMARY KEY ("rater_id","seq")
);

CREATE INDEX "tuning_run_seq_idx" ON "tuning_run"("seq");

ALTER TABLE "tuning_run" ADD CONSTRAINT "tuning_run_rater_id_fkey" FOREIGN KEY ("rater_id") REFERENCES "rater"("id") ON DELETE CASCADE ON UPDATE CASCADE;

ALTER TABLE "tuning_run" ADD CONSTRAINT "tuning_run_seq_fkey" FOREIGN KEY ("seq") REFERENCES "trajectory"("seq") ON DELETE CASCADE ON UPDATE CASCADE;

CREATE TABLE "alignment" (
    "id" TEXT NOT NULL,
    "dataset_id" INTEGER NOT NULL,
    "taxonomy" TEXT NOT NULL,
    "worker_id" TEXT NOT NULL,
    "record" TEXT NOT NULL,
    "training_ids" TEXT[],
    "prompt_lines" TEXT[],
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "alignment_pkey" PRIMARY KEY ("id")
);

ALTER TABLE "alignment" ADD CONSTRAINT "alignment_dataset_id_fkey" FOREIGN KEY ("dataset_id") REFERENCES "dataset"("id") ON DELETE CASCADE ON UPDATE CASCADE;
