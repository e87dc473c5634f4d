import { Check, Copy, Link2 } from 'lucide-react';
import { useRef, useState } from 'react';
import { Link } from 'react-router';
import { type Audit, createAuditToken, deleteAudit, getAnnotatorSheet, getAudit } from '../../../src/api/audits.ts';
import type { EndpointResponse } from '../../../src/api/endpoint.ts';
import { invalidateAllQueries, useEndpoint, useEndpointMutation } from '../../service/queries.ts';
import { createSessionClient, formatSignInUrl } from '../../service/session.ts';
import { buildDatasetPath, useDataset } from '../../service/url.ts';
import { Download } from '../../ui/download.tsx';
import { formatCount, formatDateTime, formatDecimal, formatNumber } from '../../ui/format.ts';
import { Card } from '../../ui/page.tsx';
import { ErrorNotice, Notice } from '../../ui/states.tsx';

export type AnnotatorToken = EndpointResponse<typeof createAuditToken>;

const isLoopback = /^(localhost|127\.[\d.]+|\[::1\])$/.test(location.hostname);

function LinkToCopy({ name, token }: AnnotatorToken) {
  const field = useRef<HTMLInputElement>(null);
  const [copied, setCopied] = useState(false);
  function copyLink(): void {
    field.current?.select();
    // navigator.clipboard is unavailable over plain HTTP, which is common on internal hosts.
    setCopied(document.execCommand('copy'));
  }
  return (
    <span className="link-to-copy">
      <input ref={field} readOnly aria-label={`Link for ${name}`} value={formatSignInUrl(token)} />
      <button type="button" className="button small" onClick={copyLink}>
        {copied ? <Check /> : <Copy />} {copied ? 'Copied' : 'Copy'}
      </button>
    </span>
  );
}

type Params = { dataset: string; audit: string };

/** Shows the notes on skipped items and the width of the κ interval. It omits κ, so it does not set `results_seen_at`. */
function AuditDetails({ params }: { params: Params }) {
  const { data, error } = useEndpoint(getAudit, { params });
  const pooled = data?.precision.filter(({ setting }) => setting === null) ?? [];
  return (
    <div className="stack tight">
      <ErrorNotice error={error} />
      {pooled.map(({ judge, margin, more_units: additionalUnits, reason }) => (
        <small key={judge}>
          {judge}: {margin === null ? reason : `κ is known to ±${formatDecimal(margin)}.`}{' '}
          {additionalUnits
            ? `About ${formatCount(additionalUnits, 'more label')} would give ±${data?.wanted_margin}.`
            : ''}
        </small>
      ))}
      {data && data.notes.length > 0 && (
        <details>
          <summary>{formatCount(data.notes.length, 'note')} on items without a label</summary>
          <ul>
            {data.notes.map(({ person, name, unit, note }, index) => (
              <li key={index}>
                <span className="faint">
                  {person} · {name}, unit {unit}:
                </span>{' '}
                {note}
              </li>
            ))}
          </ul>
        </details>
      )}
    </div>
  );
}

export function AuditCard({
  audit,
  signIns,
  onSignIn,
}: {
  audit: Audit;
  signIns: AnnotatorToken[];
  onSignIn: (entry: AnnotatorToken) => void;
}) {
  const params = { dataset: useDataset(), audit: audit.id };
  const createLink = useEndpointMutation(createAuditToken, onSignIn);
  const deletion = useEndpointMutation(deleteAudit);
  const [isConfirmingDeletion, setConfirmingDeletion] = useState(false);
  function requestDeletion(): void {
    setConfirmingDeletion(true);
    // Refreshes `sheet_exported_at`, which a download changes.
    void invalidateAllQueries();
  }
  const about = [
    audit.taxonomy,
    formatCount(audit.size, audit.design === 'runs' ? 'run' : 'unit'),
    ...(audit.people.length > 1 ? [`${formatNumber(Math.round(100 * audit.overlap))}% labelled by all`] : []),
    ...audit.where,
    `seed ${audit.seed}`,
    formatDateTime(audit.created_at),
  ];
  const actions =
    audit.labelled + audit.skipped > 0 ? (
      <Link
        className="button"
        to={buildDatasetPath(params.dataset, 'agreement', { taxonomy: audit.taxonomy, audit: audit.id })}
      >
        See agreement
      </Link>
    ) : (
      <button type="button" className="button quiet" onClick={requestDeletion}>
        Delete
      </button>
    );

  return (
    <Card title={audit.name} about={about.join(' · ')} actions={actions}>
      <table className="plain people" aria-label={`People in ${audit.name}`}>
        <tbody>
          {audit.people.map(({ name, assigned, labelled, skipped }) => {
            const signIn = signIns.find((entry) => entry.name === name);
            return (
              <tr key={name}>
                <th scope="row">{name}</th>
                <td>
                  <progress aria-label={`Answered by ${name}`} value={labelled + skipped} max={assigned} />{' '}
                  {formatNumber(labelled)} of {formatNumber(assigned)}
                  {skipped > 0 && <span className="faint">, {formatNumber(skipped)} skipped</span>}
                </td>
                <td>
                  <div className="row">
                    {signIn ? (
                      <LinkToCopy {...signIn} />
                    ) : (
                      <button
                        type="button"
                        className="button quiet small"
                        onClick={() => createLink.mutate({ params, body: { name } })}
                      >
                        <Link2 /> New link
                      </button>
                    )}
                    <Download
                      small
                      filename={`${audit.id}-${name}.csv`}
                      load={() => createSessionClient().send(getAnnotatorSheet, { params, query: { person: name } })}
                    >
                      Sheet
                    </Download>
                  </div>
                </td>
              </tr>
            );
          })}
        </tbody>
      </table>
      {signIns.length > 0 && (
        <Notice>
          A link signs its person in, and is shown only now.{' '}
          {isLoopback && (
            <>
              This address works on this machine alone: for others, use a tunnel or <code>serve --host</code>.
            </>
          )}
        </Notice>
      )}
      {audit.labelled + audit.skipped > 0 && (
        <AuditDetails key={`${audit.labelled} ${audit.skipped}`} params={params} />
      )}
      {isConfirmingDeletion && (
        <Notice tone="warn">
          <p>
            Delete {audit.name}? Its links will stop working.{' '}
            {audit.sheet_exported_at &&
              `A sheet was downloaded on ${formatDateTime(audit.sheet_exported_at)} and may be in use.`}
          </p>
          <div className="row">
            <button type="button" className="button small" onClick={() => setConfirmingDeletion(false)}>
              Cancel
            </button>
            <button
              type="button"
              className="button small"
              onClick={({ detail }) =>
                detail > 1 || deletion.mutate({ params, query: { force: audit.sheet_exported_at !== null } })
              }
            >
              Confirm deletion
            </button>
          </div>
        </Notice>
      )}
      <ErrorNotice error={createLink.error ?? deletion.error} />
    </Card>
  );
}
