import { env } from "node:process";

import { defineConfig } from "vite";

const api = env.LONGRUN_SERVER ?? "http://127.0.0.1:7470";

export default defineConfig({
  base: "/console/",
  // The content security policy takes no `data:` font or style.
  build: { assetsInlineLimit: 0, chunkSizeWarningLimit: 1000 },
  server: { proxy: { "/longrun.v1.": api, "/v1/": api } },
});
