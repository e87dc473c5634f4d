ALTER TABLE "packed_labels" ADD COLUMN "details" JSONB;
