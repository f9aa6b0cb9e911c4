import { env } from "node:process";

import { defaultClientConditions, defineConfig } from "vite";

// The API refuses a call whose `Origin` is not its `Host`.
const proxy = { target: env.LONGRUN_SERVER ?? "http://127.0.0.1:7470", changeOrigin: false };

export default defineConfig({
  base: "/console/",
  build: {
    outDir: "../api/console/dist",
    emptyOutDir: true,
    license: { fileName: "licenses.txt" },
    // The content security policy takes no `data:` address.
    assetsInlineLimit: 0,
    chunkSizeWarningLimit: 1000,
    // Libraries say "use client" to servers that render React.
    rolldownOptions: { onwarn: (warning, warn) => warning.code === "MODULE_LEVEL_DIRECTIVE" || warn(warning) },
  },
  // Markdown's decoder of entities has a build for workers. The one for browsers sets `innerHTML`, which the policy forbids.
  resolve: { conditions: ["worker", ...defaultClientConditions] },
  server: { proxy: { "/longrun.v1.": proxy, "/v1/": proxy } },
});
