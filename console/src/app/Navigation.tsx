import * as icons from "lucide-react";
import { useState } from "react";
import { Link, useLocation } from "wouter";

import { api } from "../api/clients";
import { savedLogin, signOut } from "../api/login";
import { useLoad } from "../api/queries";
import { AccessRole } from "../gen/longrun/v1/access_service_pb";
import { words } from "../ui/format";
import { IconButton } from "../ui/IconButton";
import { useCaller } from "./caller";
import { applyTheme, savedTheme } from "./theme";

const PLACES = [
  ["Chat", icons.MessageSquare],
  ["Inbox", icons.Inbox],
  ["Runs", icons.Activity],
  ["Schedules", icons.CalendarClock],
  ["Agents", icons.Bot],
  ["Skills", icons.BookOpen],
  ["Memory", icons.Brain],
  ["Usage", icons.Coins],
  ["Cluster", icons.Server],
] as const;

const THEMES = {
  system: { icon: icons.SunMoon, next: "light" },
  light: { icon: icons.Sun, next: "dark" },
  dark: { icon: icons.Moon, next: "system" },
} as const;

export function Brand() {
  return (
    <span className="brand">
      <img src={`${import.meta.env.BASE_URL}icon.svg`} alt="" width={24} height={24} /> Longrun
    </span>
  );
}

export function Navigation() {
  const [location] = useLocation();
  const [open, setOpen] = useState(false);
  return (
    <nav className="navigation" aria-label="Console" data-open={open}>
      <header>
        <Brand />
        <IconButton
          icon={open ? icons.X : icons.Menu}
          label="Menu"
          aria-expanded={open}
          onClick={() => setOpen(!open)}
        />
      </header>
      <ul>
        {PLACES.map(([name, Icon]) => {
          const path = `/${name.toLowerCase()}`;
          return (
            <li key={name}>
              <Link href={path} aria-current={location.startsWith(path) && "page"} onClick={() => setOpen(false)}>
                <Icon /> {name} {name === "Inbox" && <Waiting />}
              </Link>
            </li>
          );
        })}
      </ul>
      <Account />
    </nav>
  );
}

function Waiting() {
  const { data } = useLoad(["waiting"], (call) => api.runs.listRequests({ pageSize: 20 }, call), { every: 10_000 });
  if (!data?.requests.length) return null;
  return <span className="badge warn">{`${data.requests.length}${data.nextPageToken && "+"}`}</span>;
}

function Account() {
  const caller = useCaller().data;
  const [theme, setTheme] = useState(savedTheme);
  const { icon, next } = THEMES[theme];
  const changeTheme = () => {
    applyTheme(next);
    setTheme(next);
  };
  return (
    <footer>
      <div className="grow small">
        <div className="clip">{caller?.tenant}</div>
        <div className="clip muted">{caller?.user || words(AccessRole[caller?.role ?? 0])}</div>
      </div>
      <IconButton icon={icon} label={`Theme: ${theme}. Change to ${next}`} onClick={changeTheme} />
      {savedLogin().key && <IconButton icon={icons.LogOut} label="Sign out" onClick={signOut} />}
    </footer>
  );
}
