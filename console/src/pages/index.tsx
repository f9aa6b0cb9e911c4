import type { ComponentType } from "react";

export const routes: { path: string; component: ComponentType }[] = [];
