import { Users } from 'lucide-react';
import { useState } from 'react';
import { listAudits } from '../../../src/api/audits.ts';
import { useEndpoint } from '../../service/queries.ts';
import { useDataset } from '../../service/url.ts';
import { PageHead } from '../../ui/page.tsx';
import { EmptyState, QueryResult } from '../../ui/states.tsx';
import { type AnnotatorToken, AuditCard } from './audit-card.tsx';
import { NewAudit } from './new-audit.tsx';
import { SheetUpload } from './sheet-upload.tsx';

export function Component() {
  const audits = useEndpoint(listAudits, { params: { dataset: useDataset() } }, { getRefetchInterval: () => 5_000 });
  /** By audit id. The service stores only token hashes, so tokens are available only while this page is open. */
  const [signIns, setSignIns] = useState<Record<string, AnnotatorToken[]>>({});
  const addTokens = (audit: string, tokens: AnnotatorToken[]) =>
    setSignIns((previous) => ({ ...previous, [audit]: [...tokens, ...(previous[audit] ?? [])] }));
  return (
    <>
      <PageHead title="Audits" about="People label a random sample blind, which says how far to trust a judge." />
      <div className="with-form">
        <div className="stack">
          <NewAudit onCreated={addTokens} />
          <SheetUpload />
        </div>
        <div className="stack">
          <QueryResult call={audits}>
            {(response) =>
              response.audits.length === 0 ? (
                <EmptyState icon={Users} title="No audits yet">
                  <p>Name your colleagues, and each gets a link. They see no judge's label, setting or outcome.</p>
                </EmptyState>
              ) : (
                response.audits
                  .toSorted((a, b) => b.created_at.localeCompare(a.created_at))
                  .map((audit) => (
                    <AuditCard
                      key={audit.id}
                      audit={audit}
                      signIns={signIns[audit.id] ?? []}
                      onSignIn={(token) => addTokens(audit.id, [token])}
                    />
                  ))
              )
            }
          </QueryResult>
        </div>
      </div>
    </>
  );
}
