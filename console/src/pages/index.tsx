import "./common/common.css";

import type { ComponentType } from "react";

import { AgentPage } from "./agents/AgentPage";
import { AgentsPage } from "./agents/AgentsPage";
import { ClusterPage } from "./cluster/ClusterPage";
import { InboxPage } from "./inbox/InboxPage";
import { MemoryPage } from "./memory/MemoryPage";
import { RunPage } from "./run/RunPage";
import { RunsPage } from "./runs/RunsPage";
import { SchedulePage } from "./schedules/SchedulePage";
import { SchedulesPage } from "./schedules/SchedulesPage";
import { SkillPage } from "./skills/SkillPage";
import { SkillsPage } from "./skills/SkillsPage";
import { UsagePage } from "./usage/UsagePage";

export const routes: { path: string; component: ComponentType }[] = [
  { path: "/inbox", component: InboxPage },
  { path: "/runs", component: RunsPage },
  { path: "/runs/:id", component: RunPage },
  { path: "/schedules", component: SchedulesPage },
  { path: "/schedules/:name", component: SchedulePage },
  { path: "/agents", component: AgentsPage },
  { path: "/agents/:name", component: AgentPage },
  { path: "/skills", component: SkillsPage },
  { path: "/skills/:name", component: SkillPage },
  { path: "/memory", component: MemoryPage },
  { path: "/usage", component: UsagePage },
  { path: "/cluster", component: ClusterPage },
];
