import type { ReactNode } from 'react';
import { Link } from 'react-router';
import { buildDatasetPath } from '../../service/url.ts';
import { formatCount, formatNonzeroCount, formatNumber } from '../../ui/format.ts';
import { nameControls } from '../../ui/option-labels.ts';
import { Card, DescriptionList, Scroller } from '../../ui/page.tsx';
import { Notice } from '../../ui/states.tsx';
import { LabelWithRulesButton } from '../jobs/labelling-notice.tsx';
import type { ImportSummaryData } from './upload.ts';

interface FileMessagesProps {
  title: string;
  messages: ImportSummaryData['errors'];
  tone: 'info' | 'bad';
}

function FileMessages({ title, messages: { count, first }, tone }: FileMessagesProps) {
  if (count === 0) return null;
  return (
    <Notice tone={tone}>
      <b>{title}</b>
      <Scroller label={title}>
        <ul className="file-messages">
          {first.map(({ file, message }, index) => (
            <li key={index}>
              <code>{file}</code> {nameControls(message.replace(`${file}: `, ''))}
            </li>
          ))}
          {count > first.length && <li>And {formatNumber(count - first.length)} more.</li>}
        </ul>
      </Scroller>
    </Notice>
  );
}

export function ImportSummary({
  dataset,
  report,
  children,
}: {
  dataset: string;
  report: ImportSummaryData;
  children?: ReactNode;
}) {
  const { runCount, duplicates, errors, notes, skipped, joined } = report;
  const actions = runCount + duplicates > 0 && (
    <>
      <Link className="button" to={buildDatasetPath(dataset)}>
        See the runs
      </Link>
      <LabelWithRulesButton dataset={dataset} autoFocus />
    </>
  );
  return (
    <Card title={`Imported ${formatCount(runCount, 'run')} into ${dataset}`} actions={actions}>
      <DescriptionList
        of={{
          "Subagents' runs": formatNonzeroCount(report.subagentCount),
          Turns: formatNonzeroCount(report.turnCount),
          Actions: formatNonzeroCount(report.actionCount),
          'Already stored': formatNonzeroCount(duplicates),
          Extended: formatNonzeroCount(report.extendedCount),
          Updated: formatNonzeroCount(report.updatedCount),
          'Outcomes joined': formatNonzeroCount(joined.outcomes),
          'Patches joined': formatNonzeroCount(joined.patches),
          'Issues joined': formatNonzeroCount(joined.issues),
          'Other files, skipped': formatNonzeroCount(skipped),
        }}
      />
      <FileMessages tone="bad" title={formatCount(errors.count, 'error')} messages={errors} />
      <FileMessages tone="info" title={formatCount(notes.count, 'note')} messages={notes} />
      {children}
    </Card>
  );
}
