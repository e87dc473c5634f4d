ALTER TABLE "packed_labels" ADD COLUMN "unsure" INTEGER;
