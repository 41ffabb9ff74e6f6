import { preference, Store } from "./store";

export const themeChoice = preference("theme", ["system", "light", "dark"]);
export const theme = new Store<"light" | "dark">("light");

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme(): void {
  const system = systemIsDark.matches ? "dark" : "light";
  const chosen = themeChoice.value === "system" ? system : themeChoice.value;
  document.documentElement.dataset.theme = chosen;
  theme.set(chosen);
}

applyTheme();
themeChoice.subscribe(applyTheme);
systemIsDark.addEventListener("change", applyTheme);

/** A colour of styles/theme.css, for a canvas. */
export function color(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** No red or orange: those mean losses and waits. */
const HUES = [212, 152, 268, 188, 92, 300, 232, 56, 170, 322, 122, 250];

/**
 * The same for a name in every view. The theme's text can be read on it, unless it is strong, which
 * suits a shape too thin for text.
 */
export function colorOfName(name: string, isStrong = false): string {
  let hash = 2166136261;
  for (let i = 0; i < Math.min(name.length, 200); i++) {
    hash = Math.imul(hash ^ name.charCodeAt(i), 16777619);
  }
  hash = (hash ^ (hash >>> 15)) >>> 0;
  const hue = HUES[hash % HUES.length] ?? 0;
  const shade = ((hash >>> 8) % 3) * 4;
  if (isStrong) {
    return `hsl(${hue} 42% ${52 + shade}%)`;
  }
  return theme.value === "dark"
    ? `hsl(${hue} 40% ${27 + shade}%)`
    : `hsl(${hue} 58% ${71 + shade}%)`;
}
