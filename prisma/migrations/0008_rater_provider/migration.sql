ALTER TABLE "rater" ADD COLUMN "bound_provider" TEXT;
