import './service/no-eval.ts';
import './styles/index.css';
import { QueryClientProvider } from '@tanstack/react-query';
import { createRoot } from 'react-dom/client';
import { createBrowserRouter, RouterProvider } from 'react-router';
import { routes } from './routes.tsx';
import { queryClient } from './service/queries.ts';
import { consumeUrlToken, reloadOnSignOut } from './service/session.ts';
import { initTheme } from './shell/theme.ts';

initTheme();
consumeUrlToken();
reloadOnSignOut();
// Pasting a sign-in link into an open tab changes only the hash, which does not reload the page.
addEventListener('hashchange', () => consumeUrlToken() && location.reload());

createRoot(document.getElementById('app') ?? document.body).render(
  <QueryClientProvider client={queryClient}>
    <RouterProvider router={createBrowserRouter(routes)} />
  </QueryClientProvider>,
);
