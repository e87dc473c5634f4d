import { type ChangeEvent, useState } from 'react';
import { importAuditSheet } from '../../../src/api/annotation.ts';
import { ApiError } from '../../../src/api/client.ts';
import type { ConflictPolicy } from '../../../src/util/answer-version.ts';
import { useEndpointMutation } from '../../service/queries.ts';
import { Field } from '../../ui/controls.tsx';
import { formatCount } from '../../ui/format.ts';
import { Card } from '../../ui/page.tsx';
import { ErrorNotice, Loading, Notice } from '../../ui/states.tsx';

export function SheetUpload() {
  const [file, setFile] = useState<File>();
  const upload = useEndpointMutation(importAuditSheet);
  const sendSheet = (sheet: File, policy: ConflictPolicy) =>
    upload.mutate({ query: { filename: sheet.name, on_conflict: policy }, upload: sheet });

  function handleFileChange({ target }: ChangeEvent<HTMLInputElement>): void {
    const [selected] = target.files ?? [];
    // Clearing the input lets the same file be selected again after it is corrected.
    target.value = '';
    setFile(selected);
    if (selected) sendSheet(selected, 'fail');
  }

  return (
    <Card title="Returned sheet">
      <div className="stack">
        <Field label="Upload a filled-in sheet" hint="CSV or .xlsx, from any audit.">
          <input type="file" accept=".csv,.tsv,.txt,.xlsx" disabled={upload.isPending} onChange={handleFileChange} />
        </Field>
        {upload.isPending && <Loading>Uploading</Loading>}
        <ErrorNotice error={upload.error} />
        {file && upload.error instanceof ApiError && upload.error.status === 409 && (
          <div className="row">
            <button type="button" className="button small" onClick={() => sendSheet(file, 'keep')}>
              Keep the stored answers
            </button>
            <button type="button" className="button small" onClick={() => sendSheet(file, 'overwrite')}>
              Overwrite them
            </button>
          </div>
        )}
        {upload.data && (
          <Notice>
            Stored {formatCount(upload.data.stored, 'answer')} from {file?.name}.{' '}
            {upload.data.kept_rows &&
              `Kept the newer stored answer for these rows: ${upload.data.kept_rows.join(', ')}.`}
          </Notice>
        )}
      </div>
    </Card>
  );
}
