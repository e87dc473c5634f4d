import postgres, { type PostgresClient } from '@prisma/orm-postgres/runtime';
import { contractFromJson } from '@prisma/orm-postgres/static';
import type { Pool } from 'pg';
import type { Contract } from './generated/contract.d.ts';
import contractJson from './generated/contract.json' with { type: 'json' };

export type PrismaModels = PostgresClient<Contract>['orm']['public'];

/** The caller owns `pool`. The store applies its own migrations, so the database has no contract signature. */
export function createPrismaModels(pool: Pool): PrismaModels {
  return postgres({ contract: contractFromJson<Contract>(contractJson), pg: pool, verifyContractSignature: false }).orm
    .public;
}
