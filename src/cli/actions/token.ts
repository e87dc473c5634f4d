import type { ApiClient } from '../../api/client.ts';
import { createToken, listTokens, type Role, revokeToken } from '../../api/tokens.ts';
import { logMessage, printJson, printText } from '../terminal/output.ts';
import { printTable } from '../terminal/table.ts';

export async function printNewToken(
  client: ApiClient,
  name: string,
  options: { role: Role; json?: true },
): Promise<void> {
  const created = await client.call(createToken, { body: { name, role: options.role } });
  if (options.json) return printJson(created);
  logMessage(`Token ${created.id}, for ${created.name} as ${created.role}. It cannot be shown again.`);
  printText(created.token);
}

export async function printTokenList(client: ApiClient, options: { json?: true }): Promise<void> {
  const response = await client.call(listTokens, {});
  if (options.json) return printJson(response);
  printTable(
    ['id', 'name', 'role', 'created', 'revoked'],
    response.tokens.map((token) => [token.id, token.name, token.role, token.created_at, token.revoked_at]),
  );
}

export async function revokeTokenById(client: ApiClient, id: number): Promise<void> {
  const token = await client.call(revokeToken, { params: { id } });
  printText(`Revoked token ${token.id} (${token.name})`);
}
