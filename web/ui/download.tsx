import { useMutation } from '@tanstack/react-query';
import { Download as DownloadIcon, LoaderCircle } from 'lucide-react';
import type { ReactNode } from 'react';
import { ErrorNotice } from './states.tsx';

interface DownloadProps {
  filename: string;
  /** A plain link cannot carry the token. */
  load: () => Promise<Response>;
  small?: boolean;
  children: ReactNode;
}

export function Download({ filename, load, small, children }: DownloadProps) {
  const save = useMutation({
    async mutationFn() {
      // With its own type, a report or a figure would be a page of this origin.
      const file = new Blob([await (await load()).blob()], { type: 'application/octet-stream' });
      const link = Object.assign(document.createElement('a'), { href: URL.createObjectURL(file), download: filename });
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    },
  });
  return (
    <>
      <button
        type="button"
        className={small ? 'button quiet small' : 'button'}
        title={`Download ${filename}`}
        onClick={() => save.isPending || save.mutate()}
      >
        {save.isPending ? <LoaderCircle className="spin" /> : <DownloadIcon />} {children}
      </button>
      <ErrorNotice error={save.error} />
    </>
  );
}
