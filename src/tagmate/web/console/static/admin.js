// On a phone a channel's sections scroll sideways, and the current one may start out of sight.
document.querySelector(".sections [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
