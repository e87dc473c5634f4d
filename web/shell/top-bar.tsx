import { LogOut, Moon, Sun } from 'lucide-react';
import { Link, NavLink, useMatch } from 'react-router';
import type { Caller } from '../../src/api/tokens.ts';
import { signOut } from '../service/session.ts';
import { buildDatasetPath, useDataset } from '../service/url.ts';
import mark from './mark.svg';
import { setTheme, useTheme } from './theme.ts';

const tabs = {
  Runs: '',
  Jobs: 'jobs',
  Ask: 'ask',
  Audits: 'audits',
  Agreement: 'agreement',
  Study: 'study',
  Compare: 'compare',
  Import: 'import',
};

function DatasetTabs({ dataset }: { dataset: string }) {
  const inRun = useMatch('/datasets/:dataset/runs/*');
  return (
    <>
      <Link className="crumb" to={buildDatasetPath(dataset)}>
        {dataset}
      </Link>
      <nav aria-label="Dataset">
        {Object.entries(tabs).map(([name, page]) => (
          <NavLink key={name} to={buildDatasetPath(dataset, page)} end={!inRun}>
            {name}
          </NavLink>
        ))}
      </nav>
    </>
  );
}

export function TopBar({ caller }: { caller: Caller }) {
  const dataset = useDataset();
  const nextTheme = useTheme() === 'dark' ? 'light' : 'dark';
  return (
    <header className="top-bar">
      <a className="skip" href="#content">
        Skip to the content
      </a>
      <Link className="brand" to="/">
        <img src={mark} alt="" width={20} height={20} /> Turnmark
      </Link>
      {dataset && <DatasetTabs dataset={dataset} />}
      <div className="row end">
        {caller.role === 'admin' && <a href="/docs">API</a>}
        <span className="faint">{caller.name}</span>
        <button
          type="button"
          className="button quiet"
          title={`Use the ${nextTheme} theme`}
          onClick={() => setTheme(nextTheme)}
        >
          {nextTheme === 'dark' ? <Moon /> : <Sun />}
        </button>
        <button type="button" className="button quiet" title="Sign out" onClick={signOut}>
          <LogOut />
        </button>
      </div>
    </header>
  );
}
