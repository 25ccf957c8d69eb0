//! An SMTP server on loopback that demands a login and keeps what it is told.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

pub struct MailServer {
    pub url: String,
    mails: Arc<Mutex<Vec<String>>>,
}

impl MailServer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("smtp://{}", listener.local_addr().unwrap());
        let server = Self { url, mails: Arc::default() };
        let mails = server.mails.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                converse(&stream, &mails).ok();
            }
        });
        server
    }

    /// For each mail, its `RCPT TO` line and then its data.
    pub fn mails(&self) -> Vec<String> {
        self.mails.lock().unwrap().clone()
    }
}

fn converse(mut stream: &TcpStream, mails: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    let (mut is_logged_in, mut mail) = (false, Vec::new());
    stream.write_all(b"220 ready\r\n")?;
    while let Some(line) = lines.next() {
        let answer = match line.get(..4).unwrap_or_default() {
            "EHLO" => "250-hello\r\n250 AUTH PLAIN",
            "AUTH" => {
                stream.write_all(b"334 \r\n")?;
                is_logged_in = lines.next().is_some();
                "235 welcome"
            }
            "QUIT" => "221 bye",
            _ if !is_logged_in => "530 log in first",
            "RCPT" if line.contains("nobody@") => "550 no such mailbox",
            "RCPT" => {
                mail.push(line);
                "250 ok"
            }
            "DATA" => {
                stream.write_all(b"354 go on\r\n")?;
                mail.extend(lines.by_ref().take_while(|line| line != "."));
                mails.lock().unwrap().push(std::mem::take(&mut mail).join("\n"));
                "250 queued"
            }
            _ => "250 ok",
        };
        stream.write_all(format!("{answer}\r\n").as_bytes())?;
    }
    Ok(())
}
