import { refreshLive } from "./refresh.js";
import { keepFresh } from "./socket.js";

keepFresh("/dashboard/socket", refreshLive);
