import { useSyncExternalStore } from 'react';
import type { Theme } from '../../src/charts/colours.ts';

const themeStorageKey = 'turnmark.theme';
const prefersDark = matchMedia('(prefers-color-scheme: dark)');
const root = document.documentElement;

const getSystemTheme = (): Theme => (prefersDark.matches ? 'dark' : 'light');
const getCurrentTheme = (): Theme => (root.dataset.theme === 'dark' ? 'dark' : 'light');

function applyTheme(): void {
  root.dataset.theme = localStorage.getItem(themeStorageKey) ?? getSystemTheme();
}

export function initTheme(): void {
  applyTheme();
  prefersDark.addEventListener('change', applyTheme);
}

/** Selecting the system theme removes the stored override. */
export function setTheme(theme: Theme): void {
  if (theme === getSystemTheme()) localStorage.removeItem(themeStorageKey);
  else localStorage.setItem(themeStorageKey, theme);
  applyTheme();
}

function subscribeToTheme(notify: () => void): () => void {
  const observer = new MutationObserver(notify);
  observer.observe(root, { attributeFilter: ['data-theme'] });
  return () => observer.disconnect();
}

export const useTheme = (): Theme => useSyncExternalStore(subscribeToTheme, getCurrentTheme);
