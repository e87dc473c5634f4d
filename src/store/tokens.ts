import { hash, randomBytes } from 'node:crypto';
import sql from 'sql-template-tag';
import writeFileAtomic from 'write-file-atomic';
import { InputError } from '../util/input-error.ts';
import { createDataDirectory, getTokenPath, readOwnerToken } from './data-directory.ts';
import type { Database } from './database.ts';
import type { FieldOutputTypes } from './generated/contract.d.ts';

/** The identity behind a token. */
export interface AuthenticatedCaller {
  name: string;
  role: 'admin' | 'annotator';
  /** The audits that an audit's link is limited to. Empty for any other token. */
  auditIds: readonly string[];
}

type TokenRecord = Pick<AuthenticatedCaller, 'name' | 'role'> & {
  id: number;
  created_at: string;
  revoked_at: string | null;
};

export const isAuditLink = ({ auditIds }: AuthenticatedCaller): boolean => auditIds.length > 0;

export const canAccessAudit = (caller: AuthenticatedCaller, auditId: string): boolean =>
  !isAuditLink(caller) || caller.auditIds.includes(auditId);

// Secrets are random and long, so a slow hash would add nothing.
const hashSecret = (secret: string): string => hash('sha256', secret);
const generateSecret = (): string => `tm_${randomBytes(24).toString('base64url')}`;
const minSecretLength = 32;

const toRecord = (token: FieldOutputTypes['public']['Token']): TokenRecord => ({
  id: token.id,
  name: token.name,
  role: token.role as AuthenticatedCaller['role'],
  created_at: token.createdAt.toISOString(),
  revoked_at: token.revokedAt?.toISOString() ?? null,
});

export async function createToken(
  db: Database,
  { name, role, auditIds = [] }: Pick<AuthenticatedCaller, 'name' | 'role'> & Partial<AuthenticatedCaller>,
): Promise<TokenRecord & { token: string }> {
  const token = generateSecret();
  const { Token } = await db.loadModels();
  const created = await Token.create({ name, role, auditIds: [...auditIds], hash: hashSecret(token) });
  return { ...toRecord(created), token };
}

export async function listTokens(db: Database): Promise<TokenRecord[]> {
  const { Token } = await db.loadModels();
  return (await Token.orderBy(({ id }) => id.asc()).all()).map(toRecord);
}

export async function revokeToken(db: Database, id: number): Promise<TokenRecord> {
  const { Token } = await db.loadModels();
  await Token.where({ id, revokedAt: null }).updateAll({ revokedAt: new Date() });
  const token = await Token.where({ id }).first();
  if (!token) throw new InputError(`There is no token ${id}`, 'not-found');
  return toRecord(token);
}

export async function findCaller(db: Database, secret: string): Promise<AuthenticatedCaller | undefined> {
  const [caller] = await db.query<AuthenticatedCaller>(
    sql`SELECT name, role, audit_ids AS "auditIds" FROM token WHERE hash = ${hashSecret(secret)} AND revoked_at IS NULL`,
  );
  return caller;
}

/** Returns the admin token stored in the data directory, and replaces it if it is missing or revoked. */
export async function ensureOwnerToken(db: Database, directory: string): Promise<string> {
  const registerSecret = async (secret: string): Promise<boolean> => {
    await db.query(
      sql`INSERT INTO token (hash, name, role) VALUES (${hashSecret(secret)}, 'owner', 'admin') ON CONFLICT DO NOTHING`,
    );
    return (await findCaller(db, secret)) !== undefined;
  };
  const storedSecret = readOwnerToken(directory);
  if (
    storedSecret &&
    storedSecret.length >= minSecretLength &&
    ((await findCaller(db, storedSecret)) || (await registerSecret(storedSecret)))
  )
    return storedSecret;

  const secret = generateSecret();
  await registerSecret(secret);
  createDataDirectory(directory);
  await writeFileAtomic(getTokenPath(directory), `${secret}\n`, { mode: 0o600 });
  return secret;
}
