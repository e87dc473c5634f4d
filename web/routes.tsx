import type { RouteObject } from 'react-router';
import { datasetLoader, runLoader, shellLoader } from './loaders.ts';
import { RunPage } from './pages/run/run-page.tsx';
import { RunsPage } from './pages/runs/runs-page.tsx';
import { DatasetFrame } from './shell/dataset-frame.tsx';
import { NotFound, PageError } from './shell/error-pages.tsx';
import { AdminRoute, Shell } from './shell/shell.tsx';
import { Loading } from './ui/states.tsx';

const errorElement = <PageError />;

const datasetPages: RouteObject[] = [
  { index: true, Component: RunsPage },
  { path: 'runs/:id', Component: RunPage, ...runLoader },
  { path: 'import', lazy: () => import('./pages/start/import-page.tsx') },
  { path: 'jobs', lazy: () => import('./pages/jobs/jobs-page.tsx') },
  { path: 'ask', lazy: () => import('./pages/ask/ask-page.tsx') },
  { path: 'audits', lazy: () => import('./pages/audits/audits-page.tsx') },
  { path: 'agreement', lazy: () => import('./pages/agreement/agreement-page.tsx') },
  { path: 'compare', lazy: () => import('./pages/compare/compare-page.tsx') },
  { path: 'compare/runs', lazy: () => import('./pages/compare/run-pair-page.tsx') },
  { path: 'study', lazy: () => import('./pages/study/study-page.tsx') },
];

const pages: RouteObject[] = [
  {
    Component: AdminRoute,
    children: [
      { index: true, lazy: () => import('./pages/start/start-page.tsx') },
      { path: 'datasets/:dataset', Component: DatasetFrame, ...datasetLoader, children: datasetPages },
    ],
  },
  { path: 'annotate', lazy: () => import('./pages/annotate/assignments-page.tsx') },
  { path: 'annotate/:audit', lazy: () => import('./pages/annotate/annotate-page.tsx') },
  { path: '*', Component: NotFound },
];

/** A page's error renders inside the shell; an error in the shell replaces it. */
export const routes: RouteObject[] = [
  {
    Component: Shell,
    ...shellLoader,
    errorElement,
    hydrateFallbackElement: <Loading />,
    children: [{ errorElement, children: pages }],
  },
];
