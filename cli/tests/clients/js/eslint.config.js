import js from "@eslint/js";

const globals = (names) => ({ globals: Object.fromEntries(names.split(" ").map((name) => [name, "readonly"])) });

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-shadow": "error", "no-var": "error", "prefer-const": "error" } },
  { ignores: ["page/**"], languageOptions: globals("AbortController AbortSignal URL URLSearchParams fetch process") },
  { files: ["page/**"], languageOptions: globals("URLSearchParams document history location") },
];
