import type { ReactNode } from 'react';

interface HeadProps {
  title: string;
  about?: ReactNode;
  /** Controls, at the right. */
  children?: ReactNode;
}

export function PageHead({ title, about, children }: HeadProps) {
  return (
    <header className="page-head">
      <title>{`${title} · Turnmark`}</title>
      <h1>{title}</h1>
      <p>{about}</p>
      <div className="row">{children}</div>
    </header>
  );
}

export function Card({ title, about, actions, children }: HeadProps & { actions?: ReactNode }) {
  return (
    <section className="card">
      <header>
        <h2>{title}</h2>
        <div className="row">{actions}</div>
        {about && <p>{about}</p>}
      </header>
      {children}
    </section>
  );
}

export function DescriptionList({ of }: { of: Record<string, ReactNode> }) {
  const entries = Object.entries(of).filter(([, value]) => value != null && value !== false);
  return (
    <dl className="facts">
      {entries.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** Focusable, so that arrow keys scroll overflowing content. */
export function Scroller({ label, children }: { label: string; children: ReactNode }) {
  return (
    <div className="scroller" role="group" aria-label={label} tabIndex={0}>
      {children}
    </div>
  );
}
