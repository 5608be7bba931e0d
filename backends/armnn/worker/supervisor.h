// Serving requests, either in this process or from a forked child that is replaced when it dies.
// An invalid graph, or one that matches a known crash, runs in a throwaway copy, and so damages no later case.
#pragma once

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <functional>

#include "protocol.h"

// Besides the client's requests, it gets "forking" just before its process is copied.
using Answerer = std::function<Message(const Message&)>;

inline void DieWithParent(pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(0);  // The parent has already died.
}

// Waits until `awaited` can be read, and exits if the client goes first. A client on another machine cannot kill us.
inline void AwaitWhileWanted(int requests, int awaited) {
    pollfd watched[] = {{requests, POLLRDHUP, 0}, {awaited, POLLIN, 0}};
    while (poll(watched, 2, -1) < 0 && errno == EINTR) continue;
    if (watched[0].revents) _exit(0);
}

inline void ExitOnHangUp(int requests) { AwaitWhileWanted(requests, -1); }

[[noreturn]] inline void Serve(int requests, int replies, const Answerer& answer) {
    while (const std::optional<Message> request = Receive(requests)) Send(replies, answer(*request));
    _exit(0);  // A plain exit would wait for a driver's threads.
}

class Child {
public:
    Child(int requests, int replies, const Answerer& answer) : requests_(requests) {
        const pid_t parent = getpid();
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0 || (pid_ = fork()) < 0) {
            std::perror("cannot fork");
            _exit(1);
        }
        if (pid_ == 0) {
            DieWithParent(parent);
            for (int unused : {requests, replies, ends[0]}) close(unused);
            Serve(ends[1], ends[1], [&](const Message& request) {
                return request.front() == "apart" ? AnswerApart(ends[1], request, answer) : answer(request);
            });
        }
        close(ends[1]);
        channel_ = ends[0];
    }

    std::optional<Message> Ask(const Message& request) const {
        if (!Send(channel_, request)) return std::nullopt;
        AwaitWhileWanted(requests_, channel_);
        return Receive(channel_);
    }

    // Returns the child's wait status. A child that has already died keeps the status that it died with.
    int End() const {
        int status = 0;
        kill(pid_, SIGKILL);
        waitpid(pid_, &status, 0);
        close(channel_);
        return status;
    }

    // The reply for a child that gave none. If it exited, so does this process.
    Message Bury() const {
        const int status = End();
        if (WIFEXITED(status)) _exit(WEXITSTATUS(status));
        return {"crashed", std::to_string(WTERMSIG(status))};
    }

private:
    // Serves a request in a copy of this process. If the copy crashes, the code that QEMU has translated here survives.
    static Message AnswerApart(int channel, const Message& request, const Answerer& answer) {
        answer({"forking"});
        const Child copy(channel, channel, answer);
        const std::optional<Message> reply = copy.Ask({request.begin() + 1, request.end()});
        if (!reply) return copy.Bury();
        copy.End();
        return *reply;
    }

    pid_t pid_;
    int requests_, channel_;
};

// Every message passes through this process, which runs no case itself. So each request gets exactly one
// reply, even if a child with a corrupt heap dies between two cases or halfway through a message.
[[noreturn]] inline void Supervise(int requests, int replies, const Answerer& answer) {
    std::signal(SIGPIPE, SIG_IGN);
    Child child(requests, replies, answer);
    while (const std::optional<Message> request = Receive(requests)) {
        if (request->front() == "reset") {
            child.End();
            Send(replies, {"ready"});
        } else if (const std::optional<Message> reply = child.Ask(*request)) {
            Send(replies, *reply);
            continue;
        } else {
            Send(replies, child.Bury());
        }
        child = Child(requests, replies, answer);
    }
    child.End();
    _exit(0);
}
