import { FileUp, FolderUp, Upload as UploadIcon } from 'lucide-react';
import { useRef } from 'react';
import { useDropzone } from 'react-dropzone';
import { Checkbox, Field, Options } from '../../ui/controls.tsx';
import { formatCount } from '../../ui/format.ts';
import { createSubmitHandler, getFormList, getFormText } from '../../ui/forms.ts';
import { nameControls, optionLabels } from '../../ui/option-labels.ts';
import { Notice } from '../../ui/states.tsx';
import { ImportSummary } from './import-summary.tsx';
import { clearImportStatus, type FileWithPath, startImport, useImportStatus } from './upload.ts';

function ImportOptions({ hasErrors }: { hasErrors: boolean }) {
  return (
    <details className="options" open={hasErrors || undefined}>
      <summary>Settings that the logs do not hold, and results</summary>
      <div className="fields">
        <Field label={optionLabels.set} hint="Such as: tier=T4, window=32k">
          <input name="set" />
        </Field>
        <Field label={optionLabels.pattern} hint="Within the directory, such as: {model}/{tier}/**">
          <input name="pattern" />
        </Field>
        <Field label={optionLabels.where} hint="If they are not beside those runs. Such as: model=small">
          <input name="where" />
        </Field>
        <Field label={optionLabels.absent} hint="Needed for a list of only the resolved tasks">
          <select name="absent">
            <Options of={[{ value: '', name: 'not stated' }, 'unresolved', 'unknown']} />
          </select>
        </Field>
      </div>
      <Checkbox name="overwrite">
        {optionLabels.overwrite} stored runs that conflict with the files, as by their outcome
      </Checkbox>
    </details>
  );
}

/** Without `dataset`, it asks for a name. Further files then go to the same dataset, until the report is dismissed. */
export function ImportPanel({ dataset, suggestedName }: { dataset?: string; suggestedName?: string }) {
  const form = useRef<HTMLFormElement>(null);
  const directoryInput = useRef<HTMLInputElement>(null);
  const latest = useImportStatus();
  const isPending = latest !== undefined && !latest.report && !latest.error;
  const status = dataset === undefined || latest?.dataset === dataset ? latest : undefined;
  const defaultName = status?.dataset ?? suggestedName;
  const hasErrors = Boolean(status?.error ?? status?.report?.errors.count);

  function importFiles(files: readonly FileWithPath[]): void {
    if (!form.current || files.length === 0) return;
    const fields = new FormData(form.current);
    void startImport(dataset ?? getFormText(fields, 'dataset') ?? defaultName ?? '', files, {
      set: getFormList(fields, 'set'),
      pattern: getFormText(fields, 'pattern'),
      where: getFormList(fields, 'where'),
      absent: getFormText(fields, 'absent') as 'unresolved' | 'unknown' | undefined,
      overwrite: fields.has('overwrite'),
    });
    // Overwriting applies to one import only.
    (form.current.elements.namedItem('overwrite') as HTMLInputElement).checked = false;
  }
  const drop = useDropzone({ onDrop: importFiles, noClick: true, noKeyboard: true, disabled: isPending });
  const reportButtons = (
    <div className="row">
      {hasErrors && status?.files && (
        <button type="button" className="button" onClick={() => importFiles(status.files ?? [])}>
          Import again with the options above
        </button>
      )}
      <button type="button" className="button" onClick={clearImportStatus}>
        Dismiss
      </button>
    </div>
  );

  return (
    <>
      <form ref={form} className="stack" onSubmit={createSubmitHandler(drop.open)}>
        {!dataset && (
          <Field label="Import into the dataset">
            <input name="dataset" placeholder={defaultName} maxLength={100} />
          </Field>
        )}
        <ImportOptions hasErrors={hasErrors} />
        <div {...drop.getRootProps({ className: 'drop' })} data-over={drop.isDragActive}>
          <UploadIcon />
          {isPending ? (
            <>
              <h2 role="status">
                {latest.progress === undefined ? 'Sending' : 'Reading'} {formatCount(latest.files?.length ?? 0, 'file')}{' '}
                for {latest.dataset}
              </h2>
              <progress aria-label="Import" value={latest.progress} />
            </>
          ) : (
            <>
              <h2>Drop agent logs here</h2>
              <p>
                Files, directories or archives from ATIF, Harbor, SWE-agent, OpenHands, Claude Code, Codex and others.
                Results and patches beside them are joined to their runs.
              </p>
              <div className="row">
                <button type="button" className="button" onClick={drop.open}>
                  <FileUp /> Choose files
                </button>
                <button type="button" className="button" onClick={() => directoryInput.current?.click()}>
                  <FolderUp /> Choose a directory
                </button>
              </div>
            </>
          )}
          <input {...drop.getInputProps({ 'aria-label': 'Files', hidden: true })} />
        </div>
        <input
          ref={directoryInput}
          type="file"
          aria-label="Directory"
          hidden
          {...{ webkitdirectory: '' }}
          onChange={({ target }) => {
            importFiles([...(target.files ?? [])]);
            target.value = '';
          }}
        />
      </form>
      {status?.error && (
        <Notice tone="bad">
          <p>{nameControls(status.error)}</p>
          {reportButtons}
        </Notice>
      )}
      {status?.report && (
        <ImportSummary dataset={status.dataset} report={status.report}>
          {reportButtons}
        </ImportSummary>
      )}
    </>
  );
}
