export const THEMES = ["system", "light", "dark"] as const;
export type Theme = (typeof THEMES)[number];

const ITEM = "longrun.theme";

export function savedTheme(): Theme {
  return THEMES.find((theme) => theme === localStorage.getItem(ITEM)) ?? "system";
}

export function applyTheme(theme: Theme) {
  localStorage.setItem(ITEM, theme);
  document.documentElement.dataset.theme = theme;
}
