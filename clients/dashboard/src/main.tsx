import { render } from "preact";
import "uplot/dist/uPlot.min.css";
import { App } from "./shell/app";
import "./styles/theme.css";
import "./styles/controls.css";
import "./styles/shell.css";
import "./styles/widgets.css";
import "./styles/views.css";

render(<App />, document.getElementById("app") ?? document.body);
