import type { z } from 'zod';
import { adjudicateUnit } from '../../api/agreement.ts';
import { importAuditSheet } from '../../api/annotation.ts';
import * as api from '../../api/audits.ts';
import type { ApiClient } from '../../api/client.ts';
import { formatCount } from '../../charts/format.ts';
import type { Connection } from '../connect.ts';
import { formatCoefficient, formatSettingCell } from '../terminal/agreement-text.ts';
import { logMessage, printJson, printStream, printText } from '../terminal/output.ts';
import { printTable } from '../terminal/table.ts';
import { printSheetImport, readSheetUpload, type SheetImportOptions } from './labels.ts';

interface CommonOptions {
  dataset: string;
  json?: true;
}

const defaultAddress = 'http://127.0.0.1:7420';

/** An in-process service exits with the command, so without `url` links use the default address of `serve`. */
function createLinkFormatter(url: string | null): (token: string) => string {
  if (!url)
    logMessage('The links work once `turnmark serve` is running. With another --host or --port, put that in them.');
  return (token) => `${(url ?? defaultAddress).replace(/\/+$/, '')}/#token=${token}`;
}

function formatAuditSummary({ name, taxonomy, design, size, units, seed, overlap }: api.Audit): string {
  const drawn =
    design === 'runs'
      ? `${formatCount(size, 'whole run')} (${formatCount(units, 'unit')})`
      : formatCount(units, 'unit');
  return `${name}: ${drawn} of ${taxonomy}, seed ${seed}, ${Math.round(overlap * 100)}% labelled by everybody`;
}

async function resolveAuditIds(client: ApiClient, dataset: string, auditName: string | undefined): Promise<string[]> {
  if (auditName !== undefined) return [auditName];
  const { audits } = await client.call(api.listAudits, { params: { dataset } });
  if (audits.length === 0) throw new Error(`"${dataset}" has no audit. Draw one with \`turnmark audit create\``);
  return audits.map(({ id }) => id);
}

async function resolveAuditParams(client: ApiClient, dataset: string, auditName: string | undefined) {
  return { dataset, audit: (await resolveAuditIds(client, dataset, auditName)).at(-1) ?? '' };
}

export async function createAndPrintAudit(
  { client, url }: Connection,
  options: CommonOptions & z.input<typeof api.createAudit.body>,
) {
  const { dataset, json, ...body } = options;
  const audit = await client.call(api.createAudit, { params: { dataset }, body });
  if (json) return printJson(audit);
  if (body.size !== undefined && audit.size < body.size) logMessage(`There are only ${audit.size}, so all were drawn.`);
  const formatLink = createLinkFormatter(url);
  printText(formatAuditSummary(audit));
  printTable(
    ['person', 'items', 'sign-in link (shown only now)'],
    audit.tokens.map(({ name, token }) => [
      name,
      audit.people.find((annotator) => annotator.name === name)?.assigned,
      formatLink(token),
    ]),
  );
}

export async function printAuditStatus(
  client: ApiClient,
  auditName: string | undefined,
  options: CommonOptions & { margin?: number },
) {
  const { dataset, margin } = options;
  const audits = [];
  for (const audit of await resolveAuditIds(client, dataset, auditName)) {
    audits.push(await client.call(api.getAudit, { params: { dataset, audit }, query: { margin } }));
  }
  if (options.json) return printJson({ audits });
  audits.forEach((audit, index) => {
    printText(`${index > 0 ? '\n' : ''}${formatAuditSummary(audit)}`);
    printTable(
      ['person', 'assigned', 'labelled', 'skipped', 'left'],
      audit.people.map(({ name, assigned, labelled, skipped }) => {
        return [name, assigned, labelled, skipped, assigned - labelled - skipped];
      }),
    );
    if (audit.notes.length > 0) {
      printText('\nNotes on items without a label');
      printTable(
        ['person', 'run', 'unit', 'skipped', 'note'],
        audit.notes.map(({ person, name, unit, skipped, note }) => [person, name, unit, skipped ? 'yes' : 'no', note]),
      );
    }
    if (audit.labelled === 0 || audit.precision.length === 0) return;
    printText('');
    printTable(
      ['judge', 'setting', 'units', 'κ known to', `more units for ±${audit.wanted_margin}`, ''],
      audit.precision.map(({ judge, setting, n, margin: halfWidth, more_units, reason }) => {
        return [
          judge,
          formatSettingCell(setting),
          n,
          halfWidth === null ? null : `±${formatCoefficient(halfWidth)}`,
          more_units,
          reason ?? '',
        ];
      }),
    );
  });
}

export async function printAuditSheet(
  client: ApiClient,
  auditName: string | undefined,
  options: CommonOptions & { person: string },
) {
  const params = await resolveAuditParams(client, options.dataset, auditName);
  await printStream(await client.send(api.getAnnotatorSheet, { params, query: { person: options.person } }));
}

export async function uploadAuditSheet(client: ApiClient, file: string, options: SheetImportOptions) {
  printSheetImport(await client.call(importAuditSheet, await readSheetUpload(file, options)), 'answer', options);
}

export async function printSignInLink(
  { client, url }: Connection,
  auditName: string | undefined,
  options: CommonOptions & { person: string },
) {
  const params = await resolveAuditParams(client, options.dataset, auditName);
  const { token } = await client.call(api.createAuditToken, { params, body: { name: options.person } });
  printText(createLinkFormatter(url)(token));
}

export async function submitAdjudication(
  client: ApiClient,
  trajectory: string,
  unit: number,
  label: string,
  { dataset, taxonomy, note }: CommonOptions & { taxonomy: string; note?: string },
) {
  const body = { trajectory, taxonomy, unit, label: label === '-' ? null : label, note };
  const { adjudicated } = await client.call(adjudicateUnit, { params: { dataset }, body });
  printText(adjudicated ? `Unit ${unit} is adjudicated as ${adjudicated.label}` : `Unit ${unit} has no adjudication`);
}

export async function removeAudit(
  client: ApiClient,
  audit: string,
  { dataset, force }: CommonOptions & { force?: true },
) {
  printText(
    `Deleted ${(await client.call(api.deleteAudit, { params: { dataset, audit }, query: { force } })).deleted}`,
  );
}
